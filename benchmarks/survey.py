"""Time every verb and solver as users call it, at many sizes, on one core or a GPU."""

import argparse
import functools
import platform

import jax

from benchmarks.survey_cases import GROUPS
from benchmarks.timing import measure, on_cores, peak_megabytes

_SECONDS_EACH, _MOST_REPEATS = 0.5, 50


def survey(group: str, bits: int, only: str) -> None:
    jax.config.update("jax_enable_x64", bits == 64)
    title = f"{group}, float{bits}, {jax.devices()[0].device_kind}"
    print(f"\n{title:44}{'first, s':>9}{'warm, ms':>11}{'ns each':>10}{'peak MB':>9}")
    for name, run, work in GROUPS[group]():
        if only not in name:
            continue
        first = measure(run, 0).first
        with peak_megabytes() as peak:
            warm = measure(run, 0).first
        if repeats := min(int(_SECONDS_EACH / warm), _MOST_REPEATS):
            warm = measure(run, repeats).warm
        each = f"{1e9 * warm / work:10.1f}" if work > 1 else " " * 10
        print(
            f"{name:44}{first:9.2f}{1e3 * warm:11.2f}{each}{peak[0]:9.0f}", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=GROUPS, help=", ".join(GROUPS))
    parser.add_argument(
        "--bits", type=int, nargs="+", choices=(64, 32), default=(64, 32)
    )
    parser.add_argument("--only", default="", help="a part of the names to time")
    request = parser.parse_args()
    print(f"Python {platform.python_version()}, JAX {jax.__version__}")
    print(
        '"ns each" is for one step of one component of one member, or for one sample.'
    )
    for bits in request.bits:
        for group in request.groups:
            on_cores(1, functools.partial(survey, group, bits, request.only))


if __name__ == "__main__":
    main()
