"""The observer of "Utilizing Fractional Artificial Neural Networks for Modeling Cancer
Cell Behavior": its Tables 2 and 3 and error figures, and then training offline."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure

import fracjax as fj
from papers.figures import save

jax.config.update("jax_enable_x64", True)

PLANT = fj.systems.cancer()
A = np.diag([1, PLANT.args["k3"], -PLANT.args["k8"]])
NAMES = PLANT.names

DT, GAIN, LAGS = 0.0005, 10, 200
ADAPTATION = {"y0": np.full(3, 0.5), "rate": 100, "leak": 0.01}
START = ADAPTATION["y0"]
TABLE_2 = {0: (160, 240, 350), 0.005: (480, 620, 680), 0.008: (1250, 1620, 1740)}
NARX, INTEGER = "fractional NARX", "integer law"
FUZZY = "type-2 fuzzy (reconstruction)"
TABLE_3 = {
    NARX: TABLE_2[0.005],
    INTEGER: (640, 730, 880),
    "no delayed inputs": (660, 840, 1050),
    "no network": (),
    "gain alone": (),
    FUZZY: (122_510, 402_450, 232_450),
}
NEAR = 0.02  # The error's norm, which starts at 0.69.

SPACING, TRAINED, PERIOD = 0.05, 120, 43.5
UNSEEN_START = [0.3, 0.5, 0.05]


def true_g(ys: np.ndarray) -> np.ndarray:
    return jax.vmap(lambda y: PLANT.f(0, y, PLANT.args) - A @ y)(ys)


def r_squared(estimate: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return 1 - np.mean((estimate - truth) ** 2, 0) / np.var(truth, 0)


def cells(values, form: str = ".3g") -> str:
    return ", ".join(format(value, form) for value in values)


def print_row(*entries: object) -> None:
    print("|", " | ".join(map(str, entries)), "|", flush=True)


def print_head(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    print_row(*columns)
    print("|---" * len(columns) + "|")


# Online, as in the paper.


def online_observer(lags: int = LAGS, hidden=(5, 5)) -> fj.nn.NARXObserver:
    options = {"delays": DT * np.arange(1, lags + 1), "hidden": hidden, "names": NAMES}
    return fj.nn.NARXObserver(
        A, PLANT.order, GAIN, DT, **options, key=jax.random.key(0)
    )


def fuzzy_field(t, estimate, measurements):
    """Active control by interval type-2 fuzzy rules. The paper gives none of this.

    Five Gaussian sets of uncertain width cover each error, and each rule answers with
    the gain times its centre. Type reduction is the mean of the two firing strengths.
    """
    centres, error = jnp.linspace(-1, 1, 5)[None], measurements(t) - estimate
    distance = jnp.clip(error, -1, 1)[:, None] - centres
    firing = sum(jnp.exp(-((distance / width) ** 2) / 2) for width in (0.2, 0.3))
    return A @ estimate + GAIN * (firing * centres).sum(1) / firing.sum(1)


def methods(plant: fj.Solution) -> dict[str, Callable[[], fj.Solution]]:
    def adapting(observer, law="fractional"):
        return lambda: observer.adapt(plant.ts, plant.ys, law=law, **ADAPTATION)

    fuzzy = fj.System(fuzzy_field, START, PLANT.order, fj.Signal(plant.ts, plant.ys))
    return {
        NARX: adapting(online_observer()),
        INTEGER: adapting(online_observer(), "integer"),
        "no delayed inputs": adapting(online_observer(lags=0)),
        "no network": adapting(online_observer(lags=0, hidden=())),
        "gain alone": lambda: online_observer(0).track(plant.ts, plant.ys, y0=START),
        FUZZY: lambda: fj.solve(fuzzy, plant.ts[-1], DT),
    }


def online_row(label: object, method: str, plant: fj.Solution, paper) -> np.ndarray:
    """Run one method, print its row and return its errors."""
    began = time.perf_counter()
    errors = np.asarray(plant.ys - methods(plant)[method]().ys)
    seconds = f"{time.perf_counter() - began:.1f}"
    whole, late = (1e5 * np.mean(e**2, 0) for e in (errors, errors[len(errors) // 2 :]))
    margin = f"{np.min(paper / whole):.0f}" if paper else ""
    close = np.linalg.norm(errors, axis=1) < NEAR
    arrives = f"{plant.ts[close.argmax()]:.2f}" if close.any() else "never"
    print_row(
        label, cells(paper, "d"), cells(whole), margin, cells(late), arrives, seconds
    )
    return errors


def error_figure(ts: np.ndarray, errors: dict[str, np.ndarray]) -> Figure:
    """Each component's error: the first two time units, and the rest magnified."""
    figure = Figure(figsize=(10, 6), layout="constrained")
    axes = figure.subplots(3, 2, sharex="col", width_ratios=(1, 2))
    for row, name, index in zip(axes, NAMES, range(3), strict=True):
        for ax, shown in zip(row, (ts <= 2, ts > 2), strict=True):
            for rank, (label, error) in enumerate(errors.items()):
                width = 1.8 - 0.5 * rank
                ax.plot(ts[shown], error[shown, index], label=label, linewidth=width)
        row[0].set_ylabel(f"error, {name}")
    figure.legend(
        *axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3
    )
    for ax in axes[-1]:
        ax.set_xlabel("t")
    return figure


def frozen_r_squared(plant: fj.Solution) -> np.ndarray:
    """How well the last weights of law (32) give g, over the second half of the run."""
    observer = online_observer()
    system = observer.system(plant.ts, plant.ys, law="fractional", **ADAPTATION)
    weights = fj.solve(system, plant.ts[-1], DT, ts=plant.ts[-1:]).ys[1][0]
    ys = np.asarray(plant.ys)
    rows = np.arange(len(ys) // 2, len(ys), 100)
    features = observer.features(ys[rows], ys[rows[:, None] - np.arange(1, LAGS + 1)])
    return r_squared(features @ weights.T, true_g(ys[rows]))


def online(t1: float, output: Path) -> None:
    plants = {d: fj.solve(fj.systems.cancer(uncertainty=d), t1, DT) for d in TABLE_2}
    columns = "paper", "measured", "least ratio", "second half", "t to 0.02", "seconds"
    print_head("Table 2: mean square errors × 1e5", "d", *columns)
    by_d = {f"d = {d}": online_row(d, NARX, plants[d], TABLE_2[d]) for d in TABLE_2}
    print_head("Table 3: mean square errors × 1e5 at d = 0.005", "method", *columns)
    plant = plants[0.005]
    errors = {m: online_row(m, m, plant, paper) for m, paper in TABLE_3.items()}
    print(f"\nR² of ĝ with the last weights frozen: {cells(frozen_r_squared(plant))}\n")
    for name, shown in {
        "uncertainty": by_d,
        "laws": {m: errors[m] for m in (NARX, INTEGER)},
        "baselines": {m: errors[m] for m in ("gain alone", FUZZY, NARX)},
    }.items():
        save(error_figure(np.asarray(plant.ts), shown), output / f"errors-{name}.png")


# Offline, past the paper.


def offline_observer(linear: np.ndarray, seed: int, **options) -> fj.nn.NARXObserver:
    key = jax.random.key(seed)
    return fj.nn.NARXObserver(
        linear, PLANT.order, 3, 0.025, names=NAMES, key=key, **options
    )


def offline_row(label: str, observer, ts, truth, measured) -> np.ndarray:
    """Score an observer on the period after its measurements; return its whole run."""
    later, spread = ts > TRAINED, truth[ts > TRAINED].std(0)
    measured = measured[:, [NAMES.index(name) for name in observer.measured]]
    field = observer.g(truth[later]) + truth[later] @ (observer.A - A).T
    tracked = observer.track(ts, measured).ys
    run = observer.forecast(ts[~later], measured[~later], ts).ys
    print_row(
        label,
        cells(r_squared(field, true_g(truth[later])), ".6f"),
        cells(100 * np.sqrt(np.mean((tracked - truth)[later] ** 2, 0)) / spread, ".2f"),
        cells(100 * np.abs(run - truth)[later].max(0) / spread, ".1f"),
    )
    return np.asarray(run)


def forecast_figure(ts: np.ndarray, runs: dict[str, tuple]) -> Figure:
    figure = Figure(figsize=(10, 1.9 * len(runs)), layout="constrained")
    axes = figure.subplots(len(runs), sharex=True)
    for ax, (label, (truth, run)) in zip(axes, runs.items(), strict=True):
        ax.plot(ts, truth, color="0.75", linewidth=3)
        ax.plot(ts, run, linewidth=1, label=NAMES)
        ax.axvline(TRAINED, color="black", linestyle=":")
        ax.set(ylim=(-0.1, 1.1), title=label)
    title = f"The plant in grey. Measurements stop at t = {TRAINED}."
    handles = axes[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside upper center", ncols=3, title=title)
    axes[-1].set_xlabel("t")
    return figure


def offline(seeds: int, epochs: int | None, output: Path) -> None:
    ts = np.arange(round((TRAINED + PERIOD) / SPACING) + 1) * SPACING
    seen, unseen = (
        np.asarray(fj.solve(plant, ts[-1], ts=ts).ys)
        for plant in (PLANT, PLANT.replace(y0=UNSEEN_START))
    )
    noisy = seen + 0.02 * seen.std(0) * np.random.default_rng(0).normal(size=seen.shape)
    length = {} if epochs is None else {"epochs": epochs, "polish": epochs}

    def fitted(observer, ys):
        return observer.fit(
            ts[ts <= TRAINED], ys[ts <= TRAINED], horizon=PERIOD, **length
        ).model

    runs = {}

    def score(label, observer, truth, measured):
        runs[label] = truth, offline_row(label, observer, ts, truth, measured)

    title = f"Offline: trained up to t = {TRAINED}, scored on the next period"
    print_head(title, "case", "R² of ĝ", "tracking, rms %", "forecast, worst %")
    clean = fitted(offline_observer(A, 0), seen)
    score("clean", clean, seen, seen)
    for seed in range(1, seeds):
        other = fitted(offline_observer(A, seed), seen)
        offline_row(f"clean, seed {seed}", other, ts, seen, seen)
    score("unseen start", clean, unseen, unseen)
    score("2% noise", fitted(offline_observer(A, 0), noisy), seen, noisy)

    # Under the paper's A the healthy cells grow unseen, so no gain on the tumour works.
    (inner,) = (point for point in fj.equilibria(PLANT) if point.min() > 1e-3)
    jacobian = jax.jacfwd(lambda y: PLANT.f(0, y, PLANT.args))(inner)
    sensor = "tumour", [3, 0, -3]
    informed = fitted(offline_observer(jacobian, 0), seen).measuring(*sensor)
    score("tumour alone, trained on all three", informed, seen, seen)
    blind = fitted(offline_observer(jacobian, 0).measuring(*sensor), seen[:, 0])
    score("tumour alone, also in training", blind, seen, seen)
    print()
    save(forecast_figure(ts, runs), output / "forecasts.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default="figures/cancer")
    parser.add_argument("--only", choices=["online", "offline"])
    parser.add_argument("--t1", type=float, default=100, help="of the online runs")
    parser.add_argument(
        "--seeds", type=int, default=5, help="of the clean offline case"
    )
    parser.add_argument("--epochs", type=int, help="of each stage of offline training")
    options = parser.parse_args()
    if options.only != "offline":
        online(options.t1, options.output)
    if options.only != "online":
        offline(options.seeds, options.epochs, options.output)


if __name__ == "__main__":
    main()
