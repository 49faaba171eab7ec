"""The summaries that sweeps print."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from .._output.results import RESULTS
from .._output.summaries import Rows, counted, extremes, outcomes, spread, summary
from ..measures._base import AbstractMeasure, Variables
from ..measures._several import Several

_MOST_FINDINGS = 12


def sweep_summary(
    title: str,
    axes: Mapping[str, np.ndarray],
    result: np.ndarray,
    measure: AbstractMeasure,
    variables: Variables,
) -> str:
    """How the runs ended, what was swept, and what the successful runs gave."""
    rows = [(f"over {name}", spread(values)) for name, values in axes.items()]
    rows.append(("measure", _measure_name(measure)))
    ok = result == RESULTS.successful
    found: Rows = [
        (name, _finding(name, values[ok]))
        for name, (_, values) in variables.items()
        if not name.endswith("truncated") or values[ok].any()
    ]
    if len(found) > _MOST_FINDINGS:
        found[_MOST_FINDINGS:] = [("…", f"and {len(found) - _MOST_FINDINGS} more")]
    return summary(f"{title}: {outcomes(result)}", rows + found * bool(ok.any()))


def _measure_name(measure: AbstractMeasure) -> str:
    if isinstance(measure, Several):
        return ", ".join(map(_measure_name, measure.parts))
    if not hasattr(measure, "transient"):
        return type(measure).__name__
    skipped = vars(measure)["transient"]
    span = "second half" if skipped is None else f"without the first {skipped:g}"
    return f"{type(measure).__name__} ({span})"


def _finding(name: str, values: np.ndarray) -> str:
    if name.endswith("truncated"):
        return f"{np.count_nonzero(values):,} with more events than were kept"
    if name == "attractor":
        sizes = np.bincount(values)
        shares = ", ".join(f"{size:,}" for size in sizes)
        return f"{counted(len(sizes), 'basin')}, of {shares} runs"
    if values.dtype.kind == "U":
        kinds = Counter(values.ravel().tolist()).most_common()
        return ", ".join(f"{count:,} {kind}" for kind, count in kinds)
    if np.iscomplexobj(values):
        return f"{extremes(abs(values))} in modulus"
    return extremes(values)
