"""Data for the tests of `fit`."""

import jax
import numpy as np

import fracjax as fj


def relaxed(ts, order, k):
    with jax.enable_x64(True):
        return np.asarray(fj.mittag_leffler(-k * ts**order, order))


def noisy(ys, seed, level=0.02):
    """With noise of this share of each component's spread."""
    ys = np.asarray(ys)
    return ys + level * ys.std(0) * np.random.default_rng(seed).normal(size=ys.shape)


def decay(t, y, args):
    return -args["k"] * y


TS = np.linspace(0, 5, 101)
EXACT = relaxed(TS, 0.6, 2.0)
DECAY = fj.System(decay, 1.0, 0.9, {"k": 0.5})
FREE = ["order", "k"]
