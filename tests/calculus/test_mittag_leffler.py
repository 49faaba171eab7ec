"""The Mittag-Leffler function against closed forms and mpmath."""

import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from mittag_leffler_reference import condition, partial, random_point, reference
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import erfcx, rgamma, wofz

import fracjax as fj


def evaluate(z, alpha, beta=1.0):
    """The function at any points, padded so that the tests share compilations."""
    args = np.broadcast_arrays(z, alpha, beta)
    values = fj.mittag_leffler(*(np.resize(x, max(x.size, 200)) for x in args))
    return np.asarray(values)[: args[0].size].reshape(args[0].shape)


def exact(z, alpha, beta=1.0):
    return np.vectorize(lambda *args: complex(reference(*args)))(z, alpha, beta)


X = np.geomspace(1e-3, 700, 40)
CIRCLES = np.outer([0.1, 0.7, 2, 5, 20], np.exp(1j * np.linspace(-np.pi, np.pi, 25)))


@pytest.mark.parametrize(
    ("z", "alpha", "beta", "expected"),
    [
        (X, 1, 1, np.exp(X)),
        (-X, 1, 1, np.exp(-X)),
        (-X, 1, 2, -np.expm1(-X) / X),
        (-X, 1, -3, X**4 * np.exp(-X)),
        (-(X**4), 0.5, 1, erfcx(X**4)),
        (-30, 0.5, 1, erfcx(30)),
        (X**2, 2, 1, np.cosh(X)),
        (-X, 2, 1, np.cos(X**0.5)),
        (-X, 2, 2, np.sin(X**0.5) / X**0.5),
        (X**4, 4, 1, (np.cosh(X) + np.cos(X)) / 2),
        (20 * CIRCLES, 1, 1, np.exp(20 * CIRCLES)),
        (CIRCLES, 0.5, 1, wofz(-1j * CIRCLES)),
        (-X, 1e-15, 1, 1 / (1 + X)),
        (0, 0.7, np.arange(-6, 20) / 2, rgamma(np.arange(-6, 20) / 2)),
    ],
)
def test_closed_forms(z, alpha, beta, expected):
    assert_allclose(evaluate(z, alpha, beta), expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("z", "alpha", "beta"),
    [
        ([-1e6, -2, -0.9, 0.5, 0.97], 0.01, [[1], [0.01]]),
        ([-1e12, -1e6, -200], [[0.3], [0.999], [1.5]], [[0.3], [0.999], [1.5]]),
        ([-200, -40, -5], [[1 - 1e-13], [1 + 1e-9]], 1),
        ([0.15, -3], 1 + 5e-14, -14),
        (-1e14, 1.9999, 1.9999),
        (np.exp(0.6j * np.pi + np.array([-1e-9j, 0, 1e-9j])) * [[2], [9]], 0.6, 1),
        (1e10 * np.exp(0.49j * np.pi), 0.95, 0.95),
        ([-30, 3, 90], 0.9, [[-20], [100]]),
        ([-(163.0**17.6), -1e30], 17.6, -3),
    ],
    ids=[
        "small alpha",
        "no leading term",
        "alpha near 1",
        "terms near zeros of 1/gamma",
        "alpha near 2",
        "pole on the cut",
        "exp(z) overflows but the function decays",
        "extreme beta",
        "large alpha",
    ],
)
def test_hard_places(z, alpha, beta):
    assert_allclose(evaluate(z, alpha, beta), exact(z, alpha, beta), rtol=1e-12)


def test_seeded_grid_against_mpmath():
    rng = np.random.default_rng(0)
    count = int(os.environ.get("FRACJAX_GRID_POINTS", 70))
    points = [random_point(rng, smallest_alpha=0.2) for _ in range(count)]
    expected = np.array([complex(reference(*point)) for point in points])
    computed = evaluate(*map(np.array, zip(*points, strict=True)))
    for point, value, wanted in zip(points, computed, expected, strict=True):
        if 1e-290 < abs(wanted) < np.inf and not abs(value / wanted - 1) < 1e-12:
            assert abs(value / wanted - 1) < 1e-13 * condition(*point), point


def test_poles_may_cross_the_contour():
    # With α = 1/2 the pole is z itself, here moved along the line that holds the nodes.
    z = 1 + 0.0375j * np.arange(-99, 100)
    assert_allclose(evaluate(z, 0.5), wofz(-1j * z), rtol=1e-13)


def test_overflow_is_infinite_and_nan_stays_nan():
    alpha = np.array([[0.01], [0.5], [1], [1.9]])
    assert_array_equal(evaluate([1e6, 1e308, np.inf], alpha), np.inf)
    assert_array_equal(evaluate(-np.inf, alpha), 0)
    assert np.isnan(evaluate(np.nan, alpha)).all()
    assert_allclose(evaluate(709.7, 1), np.exp(709.7), rtol=1e-12)
    values = evaluate(1e7 * np.exp([0j, 1e-3j]), alpha)
    assert np.isinf(values).all()
    assert not np.isnan(values).any()


def test_overflow_keeps_its_sign():
    # E₄(−4x⁴) = cos x cosh x
    x = np.array([1000.0, 1002.0, 3000.0])
    assert_array_equal(evaluate(-4 * x**4, 4), np.sign(np.cos(x)) * np.inf)


SMOOTH_POINTS = [
    (0, 0.6, 1),
    (0, 1, 0),
    (0, 2, -1),
    (-1, 1, 1),
    (-200, 1, 1),
    (-9, 1, -1),
    (-400, 2, 2),
    (-1e6, 0.7, 0.7),
    (-3, 0.01, 0),
    (2 + 3j, 0.8, 1.5),
    (-1e9 + 1e8j, 3.5, 1),
]


@pytest.mark.parametrize("index", [0, 1, 2], ids=["z", "alpha", "beta"])
def test_partial_derivatives(index):
    args = [np.array(x) * 1.0 for x in zip(*SMOOTH_POINTS, strict=True)]

    @jax.jit
    def slopes(x):
        def function(x):
            return fj.mittag_leffler(*args[:index], x, *args[index + 1 :])

        return jax.jvp(function, (x,), (jnp.ones_like(x),))[1]

    expected = [complex(partial(index, *point)) for point in SMOOTH_POINTS]
    assert_allclose(slopes(args[index]), expected, rtol=1e-11)


def test_reverse_mode_in_float32_under_jit_and_vmap():
    with jax.enable_x64(False):
        slope = jax.grad(lambda alpha: fj.mittag_leffler(-1, alpha))
        slopes = jax.jit(jax.vmap(slope))(jnp.array([0.6, 1]))
    assert slopes.dtype == np.float32
    assert_allclose(slopes, [-0.14053398279353, -0.06505432440651], rtol=2e-7)


def test_second_derivative():
    second = jax.jit(jax.grad(jax.grad(lambda z: fj.mittag_leffler(z, 0.5))))
    # y = erfcx(−z) has y′ = 2zy + 2/√π.
    z, y = -2.0, erfcx(2)
    expected = 2 * y + 2 * z * (2 * z * y + 2 / np.sqrt(np.pi))
    assert_allclose(second(z), expected, rtol=1e-12)


def test_float32_is_right_to_rounding_over_several_chunks():
    x = np.linspace(-9, 40, 5001, dtype=np.float32).reshape(3, -1)
    with jax.enable_x64(False):
        values = fj.mittag_leffler(-x, 0.5)
    assert values.dtype == np.float32
    assert_allclose(values, erfcx(x.astype(float)), rtol=2**-23)


def test_arguments_broadcast():
    values = fj.mittag_leffler([-4, 0, 4], [[1], [2]], np.ones((1, 1, 1), int))
    assert values.dtype == np.float64
    expected = [[np.exp([-4, 0, 4]), [np.cos(2), 1, np.cosh(2)]]]
    assert_allclose(values, np.array(expected), rtol=1e-13, strict=True)
    assert fj.mittag_leffler([], 0.5).shape == (0,)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((1, 0), r"alpha must lie in \(0, 50\]"),
        ((0.5, -3), "-3.*in that order"),
        ((1, [1, np.nan]), "alpha must lie.*nan"),
        ((1, 51), "alpha must lie"),
        ((1, 1j), "alpha must be real"),
        ((1, 1, -21), r"beta must lie in \[-20, 100\]"),
        ((1, 1, np.inf), "beta must lie"),
        (("1", 1), "z must be a number"),
        (([1, 2, 3], [1, 2]), "must broadcast"),
        ((np.ones((10**6, 1)), np.ones(10**6)), "too large"),
    ],
)
def test_bad_input(args, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fj.mittag_leffler(*args)
