"""Every form of state and of number gives what the plain form gives."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import mittag_leffler, relaxation

import fracjax as fj

ORDERS = np.array([0.5, 0.6, 0.7, 0.8, 0.9, 1.0])
START = np.arange(1.0, 7.0)


def decay(t, y, args):
    return jax.tree.map(jnp.negative, y)


def run(y0, order, f=decay):
    return fj.solve(fj.System(f, y0, order), 1, 0.01).ys


@pytest.fixture(scope="module")
def plain():
    return run(START, ORDERS)


@pytest.mark.parametrize("form", [list, tuple, np.array, np.float32, jnp.array])
def test_sequences_of_integers(plain, form):
    assert_array_equal(run(form([1, 2, 3, 4, 5, 6]), tuple(ORDERS)), plain)


@pytest.mark.slow
def test_an_array_takes_orders_in_its_shape_or_flat_or_by_rows(plain):
    for order in (ORDERS.reshape(2, 3), ORDERS):
        assert_allclose(run(START.reshape(2, 3), order), plain.reshape(-1, 2, 3))
    ys = run(np.ones((2, 3)), [[0.5], [0.6]])
    assert_allclose(ys[:, :, 2], plain[:, :2] / START[None, :2])


class Pair(NamedTuple):
    x: float
    z: complex


def test_a_tree_keeps_its_shapes_and_its_real_parts(plain):
    y0 = {"a": Pair(1, 2j), "b": (START[2:4].reshape(1, 2, 1), START[4:, None])}
    ys = run(y0, {"a": Pair(0.5, 0.6), "b": (ORDERS[2:4], ORDERS[4:])})
    assert ys["a"].x.dtype == np.float64
    assert_allclose(ys["a"], [plain[:, 0], 1j * plain[:, 1]])
    assert_allclose(ys["b"][0], plain[:, None, 2:4, None])
    assert_allclose(ys["b"][1], plain[:, 4:, None])


@pytest.mark.slow
@pytest.mark.parametrize("y0", [1, 1 + 0j])
def test_complex_field(y0):
    sol = fj.solve(relaxation(0.7, -0.5 + 2j, y0), 1, 1e-4)
    assert_allclose(sol.ys[-1], mittag_leffler(-0.5 + 2j, 0.7), atol=1e-6)


@pytest.mark.slow
def test_a_module_as_the_field_and_args_with_indices_flags_and_text(plain):
    class Field(eqx.Module):
        weight: jax.Array
        squash: object = jnp.positive

        def __call__(self, t, y, args):
            assert args["mode"] == "swap"
            assert args["on"] is True
            return self.squash(self.weight @ args["A"] @ y[args["index"]])

    swap = np.eye(6, dtype=int)[::-1].tolist()
    args = {"A": swap, "index": np.arange(6)[::-1], "mode": "swap", "on": True}
    system = fj.System(Field(-jnp.eye(6)), START, ORDERS, args)
    assert_allclose(fj.solve(system, 1, 0.01).ys, plain)


@pytest.mark.slow
def test_constant_field_gives_a_power_law():
    sol = fj.solve(fj.System(lambda t, y, _: 1, 0, 0.5), 9, 0.01, t0=5)
    assert_allclose(sol.ys, 2 * np.sqrt((sol.ts - 5) / np.pi), atol=1e-10)
