"""The figures and tables of "Nonlinear Dynamics and Chaos in Fractional-Order Hopfield
Neural Networks with Delay", with the paper's labels beside the measured ones."""

import argparse
from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure

import fracjax as fj
from fracjax.measures import Period, Range
from papers.figures import diagram_with_exponent, save

jax.config.update("jax_enable_x64", True)

T1, DT = 1000, 0.05
NETWORKS = {1: fj.systems.hopfield(), 2: fj.systems.hopfield(b22=3, c22=-2.5)}
PAPER = {
    1: {0.82: "P1", 0.84: "P2", 0.85: "P4", 0.9: "SS", 0.92: "DS", 0.99: "periodic"},
    2: {
        0.78: "P1",
        0.79: "P2",
        0.8: "P4",
        0.83: "SS",
        0.87: "DS",
        0.93: "mirror pair",
        0.97: "DS",
    },
}
EXTRA_ORDERS = {1: [0.93, 0.945, 0.97], 2: []}  # Where the doubling really is.
# Each figure's network, and for each panel the order and the signs of its starts.
PORTRAITS = {
    1: (1, [(order, (1, -1)) for order in (0.82, 0.84, 0.85, 0.9)]),
    2: (1, [(0.92, (1,)), (0.99, (1,))]),
    4: (2, [(order, (1, -1)) for order in (0.78, 0.79, 0.8, 0.83)]),
    5: (2, [(0.87, (1,)), (0.93, (1,)), (0.93, (-1,)), (0.97, (1,))]),
}
DIAGRAMS = {3: (1, 0.8), 6: (2, 0.75)}
LOBE = 2.36  # The equilibria have x2 = ±LOBE.


def measured(
    network: int, orders: list[float], t1: float
) -> dict[float, tuple[str, str]]:
    """For each order, a label in the paper's terms and the exponent."""
    over, measures = {"order": orders}, [Period(), Range()]
    found, extent = fj.sweep(NETWORKS[network], over, t1, DT, measure=measures).values
    double = (extent.min[:, 1] < -LOBE) & (extent.max[:, 1] > LOBE)
    labels = np.where(found.kind == "chaotic", np.where(double, "DS", "SS"), found.kind)
    rows = zip(orders, labels, found.period, found.exponent, found.error, strict=True)
    return {
        order: (f"P{period}" if period > 0 else label, f"{exponent:z.4f} ± {error:.4f}")
        for order, label, period, exponent, error in rows
    }


def table(network: int) -> tuple[str, dict[float, str]]:
    """The table as Markdown, and the labels of the longer run."""
    orders = sorted([*PAPER[network], *EXTRA_ORDERS[network]])
    short, long = (measured(network, orders, t1) for t1 in (T1, 10 * T1))
    lines = [
        f"| order | paper | to t = {T1} | to t = {10 * T1} | exponent |",
        "|---" * 5 + "|",
    ]
    lines += [
        f"| {q} | {PAPER[network].get(q, '')} | {short[q][0]} | {' | '.join(long[q])} |"
        for q in orders
    ]
    return "\n".join(lines), {q: long[q][0] for q in orders}


def portraits(network: int, panels: list, labels: dict[float, str]) -> Figure:
    figure = Figure(figsize=(9, 1.9 * len(panels)), layout="constrained")
    axes = figure.subplots(len(panels) // 2, 2, squeeze=False).ravel()
    for ax, (order, signs) in zip(axes, panels, strict=True):
        for sign in signs:
            system = NETWORKS[network]
            sol = fj.solve(system.replace(order=order, y0=sign * system.y0), T1, DT)
            sol.plot_phase(ax, transient=T1 / 2)
        paper = PAPER[network][order]
        ax.set_title(f"order {order}: paper {paper}, measured {labels[order]}")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default="figures/hopfield")
    parser.add_argument("--orders", type=int, default=800, help="in each diagram")
    options = parser.parse_args()
    tables = {network: table(network) for network in NETWORKS}
    for number, (network, panels) in PORTRAITS.items():
        figure = portraits(network, panels, tables[network][1])
        save(figure, options.output / f"figure{number}.png")
    for number, (network, lowest) in DIAGRAMS.items():
        orders = np.linspace(lowest, 1, options.orders)
        figure, _ = diagram_with_exponent(NETWORKS[network], orders, T1, DT)
        save(figure, options.output / f"figure{number}.png")
    text = "Pk is period k; SS and DS are single- and double-scroll chaos.\n"
    text += "".join(f"\nTable {n}\n\n{rows}\n" for n, (rows, _) in tables.items())
    (options.output / "tables.md").write_text(text, encoding="utf-8")
    print(text)


if __name__ == "__main__":
    main()
