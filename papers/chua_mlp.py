"""The figures and tables of "A Novel Approach to Modeling Incommensurate Fractional
Order Systems Using Fractional Neural Networks", with the paper's values beside the
measured ones."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from matplotlib.figure import Figure
from tqdm.auto import tqdm

import fracjax as fj
from papers.chua_forecast import Task, circuit, fit, task
from papers.figures import save

jax.config.update("jax_enable_x64", True)

ACTIVATIONS = {
    "sigmoid": jax.nn.sigmoid,
    "swish": jax.nn.swish,
    "proportional Caputo": fj.nn.ProportionalCaputoSigmoid(0.3),
    "RLFσ": fj.nn.RLFSigmoid(0.3),
}
PAPER_EPOCHS = {"sigmoid": 50, "swish": 50, "proportional Caputo": 50, "RLFσ": 25}
# Each case's stride through the rows, and its hidden layers.
CASES = {1: (1, (16, 16)), 2: (2, (16, 16)), 3: (1, (4, 5))}
# R² in training, R² in testing, test MSE × 1e3 and seconds, as in `ACTIVATIONS`.
PAPER = {
    1: [
        (0.9604, 0.9584, 196.8, 125),
        (0.9578, 0.9558, 207.8, 143),
        (0.9005, 0.9008, 475.3, 174),
        (0.9860, 0.9853, 69.4, 61),
    ],
    2: [
        (0.9309, 0.9292, 346.7, 62),
        (0.9256, 0.9247, 374.2, 72),
        (0.8720, 0.8729, 849.1, 86),
        (0.9703, 0.9709, 137.3, 34),
    ],
    3: [
        (0.8912, 0.8845, 538.9, 76),
        (0.9046, 0.9022, 492.4, 92),
        (0.8584, 0.8554, 748.9, 122),
        (0.9828, 0.9822, 83.8, 41),
    ],
}


class Runs(NamedTuple):
    """One training for each seed, and the seconds of the fastest."""

    trainings: list[fj.nn.Training]
    seconds: float


def run_seeds(
    data: Task, hidden: tuple[int, ...], activation: Callable, epochs: int, seeds: int
) -> Runs:
    trainings, seconds = [], []
    for seed in range(seeds):
        began = time.perf_counter()
        trainings.append(fit(data, hidden, activation, epochs, jax.random.key(seed)))
        seconds.append(time.perf_counter() - began)
    return Runs(trainings, min(seconds))


def scores(predict: Callable, data: Task) -> tuple[float, float, float]:
    """R² in training, R² in testing, and the test MSE × 1e3."""
    train, test = (
        np.mean((np.ravel(predict(x)) - y) ** 2) for x, y in (data.train, data.test)
    )
    return 1 - train / data.train[1].var(), 1 - test / data.test[1].var(), 1e3 * test


def baselines(data: Task) -> dict[str, Callable]:
    def with_constant(x: np.ndarray) -> np.ndarray:
        return np.column_stack([x, np.ones(len(x))])

    slopes = np.linalg.lstsq(with_constant(data.train[0]), data.train[1])[0]
    return {
        "linear fit": lambda x: with_constant(x) @ slopes,
        "persistence": lambda x: x[:, 0],
    }


def table(case: int, data: Task, results: dict[tuple[str, int], Runs]) -> str:
    paper = dict(zip(ACTIVATIONS, PAPER[case], strict=True))
    lines = [
        f"Case {case} (Tables {2 * case + 2} and {2 * case + 3})\n",
        "| | epochs | R², training | R², test | test MSE × 1e3 | seconds |",
        "|---" * 6 + "|",
    ]
    for (name, epochs), runs in results.items():
        found = np.array([scores(training.model, data) for training in runs.trainings])
        cells = [
            f"{column.mean():.{digits}f} ± {column.std(ddof=1):.{digits}f}"
            for column, digits in zip(found.T, (4, 4, 1), strict=True)
        ] + [f"{runs.seconds:.2f}"]
        if epochs == PAPER_EPOCHS[name]:
            cells = list(map("{} ({})".format, cells, paper[name]))
        lines.append(f"| {name} | {epochs} | {' | '.join(cells)} |")
    for name, predict in baselines(data).items():
        cells = "{:.4f} | {:.4f} | {:.1f}".format(*scores(predict, data))
        lines.append(f"| {name} | | {cells} | |")
    return "\n".join(lines)


def activation_figure() -> Figure:
    figure = Figure(figsize=(9, 6), layout="constrained")
    x = np.linspace(-6, 6, 600)
    for (left, right), reading in zip(
        figure.subplots(2, 2), ("odd", "even"), strict=True
    ):
        for alpha in (0, 0.1, 0.3, 0.5, 0.7) + (1,) * (reading == "even"):
            activation = fj.nn.RLFSigmoid(alpha, reading=reading)
            left.plot(x, activation(x), label=f"α = {alpha}")
            right.plot(x, jax.vmap(jax.grad(activation))(x))
        left.set(xlabel="t", title=f"RLFσ, {reading} reading")
        right.set(xlabel="t", title="its derivative", ylim=(-0.5, 1))
        left.legend(fontsize="small")
    return figure


def circuit_figures() -> tuple[Figure, Figure]:
    solution = circuit()
    portrait = Figure(layout="constrained")
    solution.plot_phase(portrait.add_subplot(projection="3d"))
    series = Figure(figsize=(9, 3), layout="constrained")
    ax = solution.plot(series.subplots(), components=0)
    ax.axvspan(task().test_times[0], solution.ts[-1], color="grey", alpha=0.15)
    ax.set_title("The output; the test set is shaded")
    return portrait, series


def convergence_figure(case: int, results: dict[str, Runs]) -> Figure:
    figure = Figure(figsize=(9, 4), layout="constrained")
    axes = figure.subplots(1, 2, sharey=True)
    for name, runs in results.items():
        histories = np.array([(t.losses, t.validation_losses) for t in runs.trainings])
        for ax, losses in zip(axes, histories.swapaxes(0, 1), strict=True):
            epochs = np.arange(1, losses.shape[1] + 1)
            ax.semilogy(epochs, losses.mean(0), label=name)
            ax.fill_between(epochs, losses.min(0), losses.max(0), alpha=0.15)
    axes[0].set(xlabel="epoch", ylabel="MSE", title="training")
    axes[1].set(xlabel="epoch", title="test")
    axes[1].legend()
    figure.suptitle(f"Case {case}: mean and range over the seeds")
    return figure


def estimate_figure(case: int, data: Task, results: dict[str, Runs]) -> Figure:
    figure = Figure(figsize=(9, 6), layout="constrained")
    upper, lower = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    (x, y), ts = data.test, data.test_times
    upper.plot(ts, y, color="lightgrey", linewidth=5, label="circuit")
    for name, runs in results.items():
        estimate = runs.trainings[0].model(x)[:, 0]
        upper.plot(ts, estimate, linewidth=1, label=name)
        lower.plot(ts, estimate - y, linewidth=1)
    upper.set(ylabel="x1", title=f"Case {case}: the test set, from the first seed")
    lower.set(xlabel="t", ylabel="error")
    figure.legend(loc="outside lower center", ncols=5)
    return figure


def order_sweep(orders: np.ndarray, epochs: int, seeds: int) -> tuple[Figure, str]:
    """Case 1 at each order, all of which train at once."""
    data, figure = task(), Figure(layout="constrained")
    ax = figure.subplots()
    lines = [
        f"Test MSE × 1e3 of RLFσ in case 1, after {epochs} epochs\n",
        "| order | " + " | ".join(f"{order:.2g}" for order in orders) + " |",
        "|---" * (len(orders) + 1) + "|",
    ]
    for reading in ("odd", "even"):

        def error(order: jax.Array, seed: int, reading: str = reading) -> jax.Array:
            activation = fj.nn.RLFSigmoid(order, reading=reading)
            training = fit(data, CASES[1][1], activation, epochs, jax.random.key(seed))
            return 1e3 * training.validation_losses[-1]

        each = tqdm(range(seeds), f"orders, {reading} reading")
        errors = np.array([jax.vmap(error, (0, None))(orders, seed) for seed in each])
        mean, spread = errors.mean(0), errors.std(0, ddof=1)
        ax.semilogy(orders, mean, marker="o", label=reading)
        ax.fill_between(orders, errors.min(0), errors.max(0), alpha=0.15)
        cells = map("{:.0f} ± {:.0f}".format, mean, spread)
        lines.append(f"| {reading} | {' | '.join(cells)} |")
    ax.set(xlabel="order", ylabel="test MSE × 1e3")
    ax.set_title(f"RLFσ after {epochs} epochs: mean and range over the seeds")
    ax.legend(title="reading")
    return figure, "\n".join(lines)


def run_case(case: int, epochs: int, seeds: int, output: Path) -> str:
    """Write the case's two figures, and return its table."""
    data, hidden = task(CASES[case][0]), CASES[case][1]
    wanted = [(name, count) for name in ACTIVATIONS for count in (epochs // 2, epochs)]
    results = {
        (name, count): run_seeds(data, hidden, ACTIVATIONS[name], count, seeds)
        for name, count in tqdm(wanted, f"case {case}")
    }
    longer = {name: results[name, epochs] for name in ACTIVATIONS}
    save(convergence_figure(case, longer), output / f"figure{2 * case + 4}.png")
    save(estimate_figure(case, data, longer), output / f"figure{2 * case + 5}.png")
    return table(case, data, results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default="figures/chua_mlp")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--epochs", type=int, default=50, help="and half as many")
    parser.add_argument("--orders", type=int, default=10, help="in the sweep")
    options = parser.parse_args()
    output, epochs, seeds = options.output, options.epochs, options.seeds
    if min(seeds, epochs) < 2 or options.orders < 1:
        parser.error("Give at least 2 seeds, 2 epochs and 1 order.")
    figures = activation_figure(), *circuit_figures()
    for number, figure in zip((1, 2, 4), figures, strict=True):
        save(figure, output / f"figure{number}.png")
    parts = [f"Mean ± standard deviation of {seeds} seeds; the paper's in brackets."]
    parts += [run_case(case, epochs, seeds, output) for case in CASES]
    orders = np.linspace(0, 1, options.orders, endpoint=False)
    figure, rows = order_sweep(orders, epochs // 2, seeds)
    save(figure, output / "orders.png")
    text = "\n\n".join([*parts, rows]) + "\n"
    (output / "tables.md").write_text(text, encoding="utf-8")
    print(text)


if __name__ == "__main__":
    main()
