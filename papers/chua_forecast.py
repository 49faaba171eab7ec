"""The task of "A Novel Approach to Modeling Incommensurate Fractional Order Systems
Using Fractional Neural Networks": x1 of Chua's circuit, from its past."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

import fracjax as fj

DT, SAMPLES, AHEAD, INPUTS, BATCH = 0.005, 12_000, 100, 19, 32
Rows = tuple[np.ndarray, np.ndarray]


class Task(NamedTuple):
    """Inputs and targets in time order, and the times of the test targets."""

    train: Rows
    test: Rows
    test_times: np.ndarray


def circuit() -> fj.Solution:
    return fj.solve(fj.systems.chua(), DT * (SAMPLES - 1), DT)


def task(every: int = 1) -> Task:
    """Predict y[n] from y[n − 100] … y[n − 118], for each `every`-th n."""
    y = np.asarray(circuit().ys[:, 0])
    n = np.arange(AHEAD + INPUTS - 1, SAMPLES, every)
    early, late = np.split(n, [int(0.8 * len(n))])

    def rows(n: np.ndarray) -> Rows:
        return y[n[:, None] - AHEAD - np.arange(INPUTS)[None]], y[n]

    return Task(rows(early), rows(late), DT * late)


def fit(
    data: Task,
    hidden: tuple[int, ...],
    activation: Callable,
    epochs: int,
    key: jax.Array,
) -> fj.nn.Training:
    """Adam at 1e-3, in batches of 32. The test loss is recorded and decides nothing."""
    weights, shuffling = jax.random.split(key)
    model = fj.nn.FractionalMLP(INPUTS, 1, hidden, activation=activation, key=weights)
    return fj.nn.train(
        model,
        data.train,
        epochs=epochs,
        batch_size=BATCH,
        validation=data.test,
        key=shuffling,
        progress=False,
    )
