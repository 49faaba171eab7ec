"""The route to chaos of the model in "Utilizing Fractional Artificial Neural Networks
for Modeling Cancer Cell Behavior", which the paper calls chaotic at its own orders."""

import argparse
from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure

import fracjax as fj
from papers.figures import diagram_with_exponent, save

jax.config.update("jax_enable_x64", True)

T1, DT = 10_000, 0.01
PAPER = [0.97, 0.95, 0.97]
CASES = [0.88, PAPER, 0.995, 1]


def label(found: fj.measures.Behaviour) -> str:
    return f"period {found.period}" if found.period > 0 else found.kind


def portraits() -> Figure:
    """Draw each case, and print its row of the table."""
    print("| orders | paper | measured | exponent |\n|---|---|---|---|")
    figure = Figure(figsize=(9, 8), layout="constrained")
    axes = figure.subplots(2, 2, subplot_kw={"projection": "3d"}).ravel()
    for ax, order in zip(axes, CASES, strict=True):
        system = fj.systems.cancer(order=order)
        found, paper = fj.classify(system, T1, DT), "chaotic" * (order == PAPER)
        exponent = f"{found.exponent:.4f} ± {found.error:.4f}"
        print(f"| {order} | {paper} | {label(found)} | {exponent} |")
        sol = fj.solve(system, T1 / 2, DT, save_every=10)
        sol.plot_phase(ax, transient=0 if found.kind == "rest" else T1 / 4)
        ax.set_title(f"order {order}: {label(found)}")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default="figures/cancer")
    parser.add_argument("--orders", type=int, default=384, help="in the diagram")
    options = parser.parse_args()
    save(portraits(), options.output / "portraits.png")
    system, orders = fj.systems.cancer(), np.linspace(0.99, 1, options.orders)
    figure, found = diagram_with_exponent(system, orders, T1, DT)
    save(figure, options.output / "route.png")

    (inner,) = (point for point in fj.equilibria(system) if point.min() > 1e-3)
    onset = fj.stability_boundary(system, inner, "order", (0.5, 1))
    print(
        f"The equilibrium {np.round(inner, 6)} is stable below the order {onset:.5f}."
    )
    for name, seen in (
        ("Period 2", found.period == 2),
        ("Chaos", found.kind == "chaotic"),
    ):
        print(
            f"{name} is first seen at the order {orders[seen].min(initial=np.inf):.4f}."
        )


if __name__ == "__main__":
    main()
