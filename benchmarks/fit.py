"""Time `fit` on chaotic data, and beside SciPy's least squares over pycaputo."""

import functools

import jax
import numpy as np
from pycaputo.fode import caputo
from scipy import optimize

import fracjax as fj
from benchmarks import peers
from benchmarks.timing import Timing, measure, on_cores

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_platforms", "cpu")

DT = 0.005
SHORT = 600  # Steps: too few for chaos to defeat the usual way, or to exhaust it.


def noisy_record(
    steps: int, disturbed: bool = False
) -> tuple[fj.System, np.ndarray, np.ndarray]:
    circuit = fj.systems.chua(disturbances=disturbed)
    run = fj.solve(circuit, DT * steps, DT / 16, save_every=16)
    noise = (
        0.02 * np.std(run.ys, 0) * np.random.default_rng(0).normal(size=run.ys.shape)
    )
    return circuit, np.asarray(run.ts), np.asarray(run.ys + noise)


def time_long() -> dict[str, Timing]:
    def fit(disturbed: bool, names: list[str]) -> Timing:
        circuit, ts, ys = noisy_record(12_000, disturbed)
        data = dict(zip(names, ys.T, strict=False))
        start = circuit.replace(order=[0.8, 0.8, 0.8])
        return measure(lambda: fj.fit(start, ts, data, progress=False).rms, 3)

    return {
        "12,001 samples": fit(False, ["x1", "x2", "x3"]),
        "the same from x1 alone": fit(False, ["x1"]),
        "with the disturbances": fit(True, ["x1", "x2", "x3"]),
    }


def time_short() -> dict[str, Timing]:
    circuit, ts, ys = noisy_record(SHORT)
    start, spread, found = np.full(3, 0.9), ys.std(0), {}
    method = functools.partial(caputo.PECE, corrector_iterations=1)

    def residuals(orders: np.ndarray) -> np.ndarray:
        run = peers.pycaputo_solve(method, peers.source, peers.START, orders, DT, SHORT)
        return ((run[: SHORT + 1] - ys) / spread).ravel()

    def usual() -> None:
        found["usual"] = optimize.least_squares(residuals, start, bounds=(0.1, 1)).x

    def ours() -> None:
        fit = fj.fit(circuit.replace(order=start), ts, ys, sigma=spread, progress=False)
        found["ours"] = fit.estimates["order"]

    timings = {
        "short": measure(ours, 5),
        "short, SciPy and pycaputo": measure(usual, 0),
    }
    np.testing.assert_allclose(found["ours"], found["usual"], atol=1e-3)
    return timings


if __name__ == "__main__":
    timings = on_cores(1, time_long) | on_cores(1, time_short)
    print(f"{'Fitting three orders of Chua':36}{'warm, s':>10}{'first, s':>10}")
    for name, timing in timings.items():
        print(f"{name:36}{timing.warm:10.3f}{timing.first:10.1f}")
    ratio = timings["short, SciPy and pycaputo"].warm / timings["short"].warm
    print(f"Targets: 2 s warm and 20 s at first. SciPy and pycaputo / fit: {ratio:.0f}")
