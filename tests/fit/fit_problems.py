"""Data for the tests of `fit`."""

import jax
import numpy as np
import pytest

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


def general(t, y, args):
    return args["push"] - args["k"] * args["gain"] * y + args["square"] * y**2


GENERAL = fj.System(
    general, 1.0, 0.9, {"k": 0.5, "gain": 1.0, "push": 0.0, "square": 0.0, "idle": 1.0}
)


def fit_part(system, ts, ys, free, **options):
    """Fit `free` with the program that frees everything, the rest held by bounds.

    Each new list of free names would take seconds to compile.
    """
    values = {"order": system.order, **system.args, "y0": system.y0}
    held = {name: (x, x) for name, x in values.items() if name not in free}
    return fj.fit(system, ts, ys, list(values), bounds=held, **options)


def assert_estimates(fit, rel, **expected):
    assert {name: fit.estimates[name] for name in expected} == pytest.approx(
        expected, rel=rel
    )
