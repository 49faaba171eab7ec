"""Count how often the 95% intervals of `fit` hold the truth, over noisy replicates."""

from collections.abc import Callable

import jax
import numpy as np
from numpy.typing import ArrayLike
from scipy import signal

import fracjax as fj

jax.config.update("jax_enable_x64", True)

LEVEL = 0.02  # The noise, as a share of each component's spread.


def count(
    title: str,
    replicates: int,
    truth: dict[str, ArrayLike],
    fit: Callable[[np.random.Generator], fj.Fit],
) -> None:
    true = np.hstack(list(truth.values()))
    errors, hits, reported = [], [], []
    for seed in range(replicates):
        result = fit(np.random.default_rng(seed))
        lower, upper = map(np.hstack, zip(*result.intervals().values(), strict=True))
        hits.append((lower <= true) & (true <= upper))
        errors.append(np.hstack(list(result.estimates.values())) - true)
        reported.append(np.hstack(list(result.stderr.values())))
    print(f"\n{title}: {np.mean(hits):.1%} over {replicates} replicates")
    print(
        f"{'':10}{'covered':>10}{'bias':>10}{'scatter':>10}{'stderr':>10}{'worst':>10}"
    )
    columns = np.mean(errors, 0), np.std(errors, 0), np.mean(reported, 0)
    rows = zip(np.mean(hits, 0), *columns, np.abs(errors).max(0), strict=True)
    for label, (share, *sizes) in zip(result.labels, rows, strict=True):
        print(f"{label:10}{share:10.1%}" + "".join(f"{x:10.1e}" for x in sizes))


def relaxation(correlation: float) -> None:
    ts = np.linspace(0, 5, 201)
    ys = np.asarray(fj.mittag_leffler(-2 * ts**0.6, 0.6))
    model = fj.systems.relaxation(order=0.8, rate=1.0)

    def fit(rng: np.random.Generator) -> fj.Fit:
        shocks = np.sqrt(1 - correlation**2) * rng.normal(size=2 * len(ts))
        noise = signal.lfilter([1], [1, -correlation], shocks)[len(ts) :]
        return fj.fit(model, ts, ys + LEVEL * ys.std() * noise, ["order", "rate"])

    title = f"Relaxation, neighbours correlated by {correlation}"
    count(title, 200, {"order": 0.6, "rate": 2.0}, fit)


def epidemic() -> None:
    """Noise in proportion to the values, which the fit is not told."""
    truth = {"order": 0.9, "beta": 0.6, "gamma": 0.1}
    outbreak = fj.systems.sir(**truth)
    ts = np.arange(1, 151)
    infected = np.asarray(fj.solve(outbreak, 150, ts=ts).ys[:, 1])
    model = outbreak.replace(order=1, beta=0.4, gamma=0.2)

    def fit(rng: np.random.Generator) -> fj.Fit:
        data = {outbreak.names[1]: infected * (1 + LEVEL * rng.normal(size=len(ts)))}
        return fj.fit(model, ts, data, list(truth))

    count("An epidemic with proportional noise", 200, truth, fit)


def chua(measured: list[str]) -> None:
    circuit = fj.systems.chua()
    run = fj.solve(circuit, 60, 0.005 / 32, save_every=32)
    columns = dict(zip(circuit.names, np.asarray(run.ys).T, strict=True))
    model = circuit.replace(order=[0.8, 0.8, 0.8])

    def fit(rng: np.random.Generator) -> fj.Fit:
        data = {
            name: x + LEVEL * x.std() * rng.normal(size=len(x))
            for name, x in columns.items()
            if name in measured
        }
        return fj.fit(model, run.ts, data, ["order"], progress=False)

    count(f"Chua from {', '.join(measured)}", 50, {"order": circuit.order}, fit)


if __name__ == "__main__":
    relaxation(0.0)
    relaxation(0.8)
    epidemic()
    chua(["x1", "x2", "x3"])
    chua(["x1"])
