"""The lines that a fit prints, and its figure."""

import itertools
from collections.abc import Sequence, Sized
from typing import TYPE_CHECKING

import numpy as np

from .._input.components import Components, component_indices
from .._output.summaries import counted
from .._plot import figures
from .._solvers.base import AbstractSolver
from .diagnostics import smoothest_share, unexplained
from .experiments import AT_JUMPS
from .refinement import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROWS, _MOST_SHOWN = 30, 10
_DOTS: dict[str, object] = {
    "linestyle": "",
    "marker": ".",
    "markeredgewidth": 0,
    "alpha": 0.5,
    "rasterized": True,
}
_VISIBLE, _POOR = 0.01, 0.3  # Residuals, as shares of the spread of the data.


def estimates(rows: Sequence[tuple[str, float, float, float, float]]) -> list[str]:
    """Return a table of labels, estimates, standard errors and intervals."""
    cells: list[Sequence[str]] = [("", "estimate", "std. error", "95% interval")]
    for label, value, error, *ends in rows[:_MOST_ROWS]:
        digits = _digits(value, error)
        span = " to ".join(_number(end, digits) for end in ends)
        known = (_number(error, 2), span) if not np.isnan(error) else ("-", "-")
        cells.append((label, _number(value, digits), *known))
    more = [f"… and {len(rows) - _MOST_ROWS:,} more"] * (len(rows) > _MOST_ROWS)
    return ["", *_aligned(cells), *more, ""]


def residual_size(estimate: Estimate, correlated: bool) -> str:
    """Return the line that says how large the residuals are."""
    run = "" if estimate.objective.nudged is None else " of the nudged runs"
    line = f"Residuals{run}: rms {estimate.rms():.4g}"
    if any(one.sigma is not None for one in estimate.objective.study.experiments):
        line += f", or {estimate.rms(relative=True):.4g} of sigma,"
    line += f" over {len(estimate.point.residuals):,} values."
    return line + " They are correlated, and the errors allow for that." * correlated


def method(
    stages: list[str], gain: np.ndarray | None, solver: AbstractSolver, dt: float | None
) -> str:
    """Return the line that says which methods were used."""
    route = ", then ".join(stages)
    if gain is not None:
        gains = sorted({f"{k:.3g}" for k in (np.min(gain), np.max(gain))}, key=float)
        route += f" with gain {' to '.join(gains)}"
    steps = "adaptive steps" if dt is None else f"dt = {dt:.3g}"
    return f"Method: {route}; {type(solver).__name__} with {steps}."


def cautions(
    estimate: Estimate, at_bound: list[str], confounded: list[list[str]]
) -> list[str]:
    """Return a line for each reason to doubt the estimates."""
    lines = [f"On a bound: {_listed(at_bound)}."] * bool(at_bound)
    idle = [group[0] for group in confounded if len(group) == 1]
    lines += [f"Without effect on these data: {_listed(idle)}."] * bool(idle)
    lines += [
        f"These data cannot tell apart: {_listed(group)}."
        for group in confounded
        if len(group) > 1
    ]
    if left := sum(one.at_jumps for one in estimate.objective.study.experiments):
        lines.append(f"Left out: {counted(left, 'sample')} {AT_JUMPS}")
    share = unexplained(estimate.objective, estimate.point)
    if _POOR < share < np.inf:
        lines.append(f"The residuals are {share:.0%} of the spread of the data.")
    if _hides_a_misfit(estimate, share):
        lines.append(
            "The residuals are smooth. Unless the noise is, the model misses part of "
            "the motion, which the nudging hides and the errors leave out."
        )
    if estimate.is_biased:
        lines.append(
            f"The step may bias an estimate by up to {np.max(estimate.bias):.2g}. "
            + (
                "Use a smaller dt."
                if estimate.objective.discretisation.given
                else "The errors include that."
            )
        )
    if not estimate.point.has_jacobian:
        lines.append("Errors are not computed for so many unknowns.")
    return lines


def _hides_a_misfit(estimate: Estimate, share: float) -> bool:
    objective, point, failure, *_ = estimate
    if objective.nudged is None or failure or share < _VISIBLE:
        return False
    return smoothest_share(objective, point) > 0.1


def comparison(
    labels: list[str],
    columns: Sequence[Sequence[float]],
    converged: list[bool],
    ratio: float,
    rival: str,
) -> str:
    """Return a table of the estimates of a fit and its `rival`, with their rms."""
    rows = list(zip([*labels, "rms"], *columns, strict=True))
    cells: list[Sequence[str]] = [("", "fitted order", rival)]
    cells += [
        (name, f"{a:.6g}", f"{b:.6g}")
        for name, a, b in rows[:-1][:_MOST_ROWS] + rows[-1:]
    ]
    cells.append(("converged", *("yes" if done else "NO" for done in converged)))
    verdict = (
        f"At {rival} the weighted residuals are {ratio:.3g} times as large.\nA better "
        f"fit does not prove that the system is fractional: another model of {rival} "
        "may do as well."
    )
    if not all(converged):
        verdict = "The two cannot be compared, as a fit did not converge."
    return "\n".join([*_aligned(cells), "", verdict])


def _number(value: float, digits: int) -> str:
    return f"{value:#.{digits}g}".removesuffix(".")


def _digits(value: float, error: float) -> int:
    """Return enough digits to show the first two of the error."""
    if not (0 < error < np.inf and value):
        return 6
    return int(
        np.clip(np.floor(np.log10(abs(value))) - np.floor(np.log10(error)) + 2, 4, 10)
    )


def _aligned(cells: Sequence[Sequence[str]]) -> list[str]:
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return [
        "   ".join([name.ljust(first), *map(str.rjust, row, widths)])
        for name, *row in cells
    ]


def _listed(labels: list[str]) -> str:
    return ", ".join(labels[:10]) + ", …" * (len(labels) > 10)


def figure(
    axes: "Sequence[Axes] | None", estimate: Estimate, channels: Components
) -> "list[Axes]":
    """Draw dots for the data and lines for the model, above the residuals."""
    if axes is not None and not (isinstance(axes, Sized) and len(axes) == 2):
        raise ValueError("axes must be two Axes: for the fit, and for its residuals.")
    upper, lower = figures.panels(2) if axes is None else axes
    records, colours = estimate.records(), map("C{}".format, itertools.count())
    for index, (experiment, predicted) in enumerate(records):
        ts, ys, names = experiment.ts, experiment.ys, experiment.names
        size = np.clip(80 / np.sqrt(len(ts)), 1.5, 7)
        for channel in _chosen(names, np.asarray(experiment.present.any(0)), channels):
            label = names[channel] + f" #{index}" * (len(records) > 1)
            colour = {"color": next(colours)}
            dots = _DOTS | {"markersize": size}
            line = {"linewidth": 1, "label": label}
            data, model = ys[:, channel], predicted[:, channel]
            figures.draw(upper, (ts, data), dots, colour)
            figures.draw(upper, (ts, model), line, colour)
            figures.draw(lower, (ts, data - model), dots, colour)
    run = "fit" if estimate.objective.nudged is None else "nudged run"
    figures.label_axes(upper, "", f"data and {run}")
    figures.label_axes(lower, "t", "residual")
    figures.zero_line(lower)
    if len(upper.lines) <= 2 * _MOST_SHOWN:
        figures.legend(upper, "upper right")
    if estimate.failure is not None:
        upper.set_title("NOT CONVERGED", color="tab:red")
    return [upper, lower]


def _chosen(names: list[str], measured: np.ndarray, channels: Components) -> list[int]:
    if channels is None:
        return np.flatnonzero(measured)[:_MOST_SHOWN].tolist()
    return component_indices(names, channels)
