"""Draw the Hopfield network's bifurcation diagram and two phase portraits."""

import argparse
import time
from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure

import fracjax as fj


def draw(orders: int) -> Figure:
    figure = Figure(figsize=(13, 7), layout="constrained")
    axes = figure.subplot_mosaic(
        [["hopfield", "chua"], ["hopfield", "cancer"]],
        width_ratios=[2.2, 1],
        per_subplot_kw={("chua", "cancer"): {"projection": "3d"}},
    )

    over = {"order": np.linspace(0.6, 1.0, orders)}
    diagram = fj.bifurcation(fj.systems.hopfield(), over, t1=1000.0, dt=0.05)
    diagram.plot(axes["hopfield"]).set_title("Delayed Hopfield network")

    chua = fj.solve(fj.systems.chua(), t1=200.0, dt=0.005)
    chua.plot_phase(axes["chua"], linewidth=0.4).set_title("Chua's circuit")

    cancer = fj.solve(fj.systems.cancer(), t1=500.0, dt=0.01)
    cancer.plot_phase(axes["cancer"], color="tab:red").set_title("Cancer model")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, default=1000)
    parser.add_argument("--output", type=Path, default=Path("figures/demo.png"))
    options = parser.parse_args()

    jax.config.update("jax_enable_x64", True)
    start = time.perf_counter()
    options.output.parent.mkdir(parents=True, exist_ok=True)
    draw(options.orders).savefig(options.output, dpi=130)
    print(f"Wrote {options.output} in {time.perf_counter() - start:.1f} s.")


if __name__ == "__main__":
    main()
