"""Draw time against error for the solvers of fracjax and of pycaputo."""

import argparse
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from matplotlib.figure import Figure
from pycaputo.fode import caputo
from scipy.special import erfcx

import fracjax as fj
from benchmarks import peers
from benchmarks.timing import measure, on_cores

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_platforms", "cpu")

OUR_STEPS = [2**k for k in range(9, 21, 2)]
THEIR_STEPS = [2**k for k in range(9, 14)]
TOLERANCES = 10.0 ** -np.arange(3, 10)
COLOURS = {"Collocation": "C3", "Trapezoid": "C0", "PECE": "C1", "L1": "C2"}

Curves = dict[tuple[str, str], list[tuple[float, float]]]


class Problem(NamedTuple):
    """An autonomous field that NumPy and JAX can both run, and the state at `t1`."""

    field: Callable
    jacobian: Callable
    y0: list[float]
    orders: list[float]
    t1: float
    end: list[float]


PROBLEMS = {
    "Brusselator, orders 0.8 and 0.7, t = 100": Problem(
        lambda x, y: [1 - 4 * x + x * x * y, 3 * x - x * x * y],
        lambda x, y: [[2 * x * y - 4, x * x], [3 - 2 * x * y, -x * x]],
        [1.2, 2.8],
        [0.8, 0.7],
        100,
        [1.7065021722, 1.9404140580],
    ),
    "Stiff linear pair, order 0.5, t = 20": Problem(
        lambda x, y: [-50 * x, -49 * x - y],
        lambda x, y: [[-50, 0], [-49, -1]],
        [2, 3],
        [0.5, 0.5],
        20,
        [2 * erfcx(50 * 20**0.5), 2 * erfcx(50 * 20**0.5) + erfcx(20**0.5)],
    ),
}


def our_runs(problem: Problem) -> Iterator[tuple[str, Callable[[], np.ndarray]]]:
    system = fj.System(lambda t, y, _: problem.field(*y), problem.y0, problem.orders)

    def end(solver: object, dt: float | None) -> np.ndarray:
        t1 = problem.t1
        sol = fj.solve(system, t1, dt, solver=solver, ts=[t1], throw=False)
        return np.where(sol.ok, sol.ys[0], np.nan)

    for tolerance in TOLERANCES:
        solver = fj.Collocation(tolerance, tolerance)
        yield "Collocation", functools.partial(end, solver, None)
    for method in (fj.Trapezoid, fj.PECE, fj.L1, fj.GrunwaldLetnikov):
        for steps in OUR_STEPS:
            yield method.__name__, functools.partial(end, method(), problem.t1 / steps)


def their_runs(problem: Problem) -> Iterator[tuple[str, Callable[[], np.ndarray]]]:
    def jacobian(t: float, y: np.ndarray) -> np.ndarray:
        return np.array(problem.jacobian(*y), float)

    def source(t: float, y: np.ndarray) -> np.ndarray:
        return np.array(problem.field(*y))

    def end(method: Callable, steps: int) -> np.ndarray:
        start = problem.y0, problem.orders, problem.t1 / steps, steps
        with np.errstate(all="ignore"):
            ys = peers.pycaputo_solve(method, source, *start)
        return ys[steps] if len(ys) > steps else np.full(2, np.nan)

    methods = {
        "Trapezoid": functools.partial(caputo.Trapezoidal, source_jac=jacobian),
        "PECE": functools.partial(caputo.PECE, corrector_iterations=1),
        "ForwardEuler": caputo.ForwardEuler,
    }
    for name, method in methods.items():
        for steps in THEIR_STEPS:
            yield name, functools.partial(end, method, steps)


def curves_of(title: str) -> Curves:
    """Each solver's errors and seconds. A run that fails gives no point."""
    problem, curves = PROBLEMS[title], {}
    programs = ("fracjax", our_runs, 5), ("pycaputo", their_runs, 0)
    for program, runs, repeats in programs:
        for name, run in runs(problem):
            error = abs(run() - problem.end).max()
            if error < 1:
                seconds = measure(run, repeats).warm
                curves.setdefault((program, name), []).append((error, seconds))
                print(f"{title:42}{program:9}{name:17}{error:9.1e}{seconds:10.4f} s")
    return curves


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default="figures/work-precision.png")
    output = parser.parse_args().output
    figure = Figure(figsize=(11, 4.4), layout="constrained")
    axes = figure.subplots(1, len(PROBLEMS), sharey=True)
    for ax, title in zip(axes, PROBLEMS, strict=True):
        curves = on_cores(1, functools.partial(curves_of, title))
        for (program, name), points in curves.items():
            style = "o-" if program == "fracjax" else "x--"
            colour, label = COLOURS.get(name, "C7"), f"{program} {name}"
            ax.loglog(
                *zip(*points, strict=True), style, ms=4, color=colour, label=label
            )
        ax.set(title=title, xlabel="largest error at the end")
        ax.grid(alpha=0.3)
    axes[0].set_ylabel("seconds, one core")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
    output.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(output, dpi=100)
    print(f"Wrote {output}")


if __name__ == "__main__":
    main()
