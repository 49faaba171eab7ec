"""Time fracjax beside pycaputo and direct sums in Numba, on Chua's circuit."""

import platform

import jax
import numpy as np
import peers
from timing import Timing, measure, on_cores

import fracjax as fj

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_platforms", "cpu")

DT, STEPS, MEMBERS = 0.005, 12_000, 1000
COMPARED = 1001  # Steps for which the programs must agree; chaos parts them later.


def time_sweep() -> Timing:
    system = fj.systems.chua(disturbances=False)
    over = {"order": np.linspace(0.9, 1.0, MEMBERS)}
    return measure(lambda: fj.sweep(system, over, DT * STEPS, DT).values, 7)


def time_runs() -> dict[str, Timing]:
    system, disturbed = fj.systems.chua(disturbances=False), fj.systems.chua()

    def run(system: fj.System, steps: int = STEPS) -> jax.Array:
        return fj.solve(system, DT * steps, DT).ys

    gradient = jax.jit(jax.value_and_grad(lambda system: (run(system) ** 2).sum()))
    timings = {
        "solve": measure(lambda: run(system), 100),
        "solve, 10 times the steps": measure(lambda: run(system, 10 * STEPS), 20),
        "solve, with disturbances": measure(lambda: run(disturbed), 50),
        "value and gradient": measure(lambda: gradient(system), 50),
        "sweep": time_sweep(),
        "Numba": measure(lambda: peers.direct_sums(DT, STEPS), 20),
        "pycaputo": measure(lambda: peers.pycaputo_pece(DT, STEPS), 0),
    }
    for peer in (peers.direct_sums, peers.pycaputo_pece):
        expected = peer(DT, COMPARED)[:COMPARED]
        np.testing.assert_allclose(run(system)[:COMPARED], expected, rtol=0, atol=1e-7)
    return timings


def main() -> None:
    timings = on_cores(1, time_runs) | {"sweep, two cores": on_cores(2, time_sweep)}
    print(f"Python {platform.python_version()}, JAX {jax.__version__}, float64")
    print(f"\n{f'{STEPS:,} steps, one core':44}{'warm, ms':>10}{'first, s':>10}")
    for name, timing in timings.items():
        print(f"{name:44}{1e3 * timing.warm:10.2f}{timing.first:10.2f}")

    warm = {name: timing.warm for name, timing in timings.items()}
    warm["sweep member"] = warm["sweep"] / MEMBERS
    print(f"\n{'ratio':44}{'measured':>10}{'target':>10}")
    for slow, fast, target in [
        ("Numba", "solve", ">= 15"),
        ("pycaputo", "solve", ">= 2000"),
        ("solve, 10 times the steps", "solve", "<= 13"),
        ("value and gradient", "solve", "<= 4"),
        ("Numba", "sweep member", ">= 35"),
        ("sweep", "sweep, two cores", ">= 1.6"),
    ]:
        print(f"{f'{slow} / {fast}':44}{warm[slow] / warm[fast]:10.2f}{target:>10}")


if __name__ == "__main__":
    main()
