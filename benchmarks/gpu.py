"""Time two large Hopfield sweeps on a GPU, without and with CUDA graphs."""

import argparse
import functools
import os

import jax
import numpy as np

import fracjax as fj
from benchmarks.timing import measure, on_cores

jax.config.update("jax_enable_x64", True)

T1, DT = 1000, 0.05
# For one step of one member, as counted in docs/performance.md.
BYTES, OPERATIONS = 1900, 1300
GRAPHS = "--xla_gpu_enable_command_buffer=FUSION,CUBLAS,CUBLASLT,CONDITIONAL,WHILE"


def time_sweeps(members: int, side: int, title: str) -> None:
    network, orders = fj.systems.hopfield(), {"order": np.linspace(0.7, 1, members)}
    plane = {"order": np.linspace(0.7, 1, side), "delay": np.linspace(0.5, 1.5, side)}
    sweep = functools.partial(fj.sweep, network, t1=T1, dt=DT, progress=False)
    maxima = measure(lambda: sweep(orders, measure=fj.measures.Maxima()).values, 2)
    exponents = measure(lambda: sweep(plane, measure=fj.measures.Lyapunov()).values, 2)
    rate = members * T1 / DT / maxima.warm / 1e12
    print(f"\n{jax.devices()[0].device_kind}, JAX {jax.__version__}, float64, {title}")
    for name, timing in [
        (f"{members:,} members with maxima", maxima),
        (f"{side} × {side} exponents", exponents),
    ]:
        print(f"{name:32}{timing.warm:8.2f} s warm{timing.first:8.1f} s at first")
    print(f"The former is {BYTES * rate:.2g} TB/s and {OPERATIONS * rate:.2g} TFLOP/s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--members", type=int, default=65_536)
    parser.add_argument("--side", type=int, default=100, help="of the exponent map")
    request, given = parser.parse_args(), os.environ.get("XLA_FLAGS", "")
    print("On an H100, the target for each is 2 s warm.")
    for title, flags in ("XLA's defaults", ""), ("loops as CUDA graphs", GRAPHS):
        os.environ["XLA_FLAGS"] = f"{given} {flags}".strip()
        job = functools.partial(time_sweeps, request.members, request.side, title)
        on_cores(len(os.sched_getaffinity(0)), job)


if __name__ == "__main__":
    main()
