"""Drawing and saving the figures that several reproductions have in common."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import fracjax as fj
from fracjax.measures import Behaviour, Lyapunov, Maxima, Period


def diagram_with_exponent(
    system: fj.System, orders: np.ndarray, t1: float, dt: float
) -> tuple[Figure, Behaviour]:
    """Draw a bifurcation diagram over the common order, above the largest exponent.

    Return the figure, and the behaviour that was found at each order.
    """
    measures = [Maxima(), Lyapunov(), Period()]
    grid = fj.sweep(system, {"order": orders}, t1, dt, measure=measures)
    figure = Figure(figsize=(9, 6), layout="constrained")
    upper, lower = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    grid[0].plot(upper).set_xlabel("")
    grid[1].plot(lower, color="black")
    return figure, grid.values[2]


def save(figure: Figure, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
    print(f"Wrote {path}")
