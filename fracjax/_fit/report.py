"""The lines that a fit prints."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._output.summaries import counted
from .data import AT_JUMPS
from .finishing import Finished
from .misfit import smoothest_share, unexplained

_MOST_ROWS = 30
_VISIBLE, _POOR = 0.01, 0.3  # Residuals, as shares of the spread of the data.


def estimates(rows: Sequence[tuple[str, float, float, float, float]]) -> list[str]:
    """A table of labels, estimates, standard errors and the ends of intervals."""
    cells: list[Sequence[str]] = [("", "estimate", "std. error", "95% interval")]
    for label, value, error, *ends in rows[:_MOST_ROWS]:
        digits = _digits(value, error)
        span = " to ".join(_number(end, digits) for end in ends)
        known = (_number(error, 2), span) if not np.isnan(error) else ("-", "-")
        cells.append((label, _number(value, digits), *known))
    more = [f"… and {len(rows) - _MOST_ROWS:,} more"] * (len(rows) > _MOST_ROWS)
    return ["", *_aligned(cells), *more, ""]


def residual_size(finished: Finished, correlated: bool) -> list[str]:
    run = "" if finished.objective.pulls is None else " of the nudged runs"
    line = f"Residuals{run}: rms {finished.rms(relative=False):.4g}"
    if any(one.sigma is not None for one in finished.objective.study.experiments):
        line += f", or {finished.rms(relative=True):.4g} of sigma,"
    line += f" over {len(finished.point.residuals):,} values."
    return [line + " They are correlated, and the errors allow for that." * correlated]


def method(stages: list[str], gain: Any, solver: Any, dt: float | None) -> list[str]:
    route = ", then ".join(stages)
    if gain is not None:
        gains = sorted({f"{k:.3g}" for k in (np.min(gain), np.max(gain))}, key=float)
        route += f" with gain {' to '.join(gains)}"
    steps = "adaptive steps" if dt is None else f"dt = {dt:.3g}"
    return [f"Method: {route}; {type(solver).__name__} with {steps}."]


def cautions(
    finished: Finished, at_bound: list[str], confounded: list[list[str]]
) -> list[str]:
    lines = [f"On a bound: {_listed(at_bound)}."] * bool(at_bound)
    idle = [group[0] for group in confounded if len(group) == 1]
    lines += [f"Without effect on these data: {_listed(idle)}."] * bool(idle)
    lines += [
        f"These data cannot tell apart: {_listed(group)}."
        for group in confounded
        if len(group) > 1
    ]
    if left := sum(one.at_jumps for one in finished.objective.study.experiments):
        lines.append(f"Left out: {counted(left, 'sample')} {AT_JUMPS}")
    share = unexplained(finished.objective, finished.point)
    if _POOR < share < np.inf:
        lines.append(f"The residuals are {share:.0%} of the spread of the data.")
    if _hides_a_misfit(finished, share):
        lines.append(
            "The residuals are smooth. Unless the noise is, the model misses part of "
            "the motion, which the pull hides and the errors leave out."
        )
    if finished.harmful:
        lines.append(
            f"The step may bias an estimate by up to {finished.bias.max():.2g}. "
            + (
                "Use a smaller dt."
                if finished.objective.stepping.given
                else "The errors include that."
            )
        )
    if finished.point.jacobian is None:
        lines.append("Errors are not computed for so many unknowns.")
    return lines


def _hides_a_misfit(finished: Finished, share: float) -> bool:
    objective, point, failure, *_ = finished
    if objective.pulls is None or failure or share < _VISIBLE:
        return False
    return smoothest_share(objective, point) > 0.1


def comparison(
    labels: list[str],
    columns: Sequence[Sequence[float]],
    converged: list[bool],
    ratio: float,
    rival: str,
) -> str:
    """The estimates of a fit and its `rival`, each followed by its rms."""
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
    """Enough to show the first two of the error."""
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
