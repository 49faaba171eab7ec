"""Every form of state and of number gives what the plain form gives."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import linear, mittag_leffler, relaxation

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


@pytest.mark.parametrize("shape", [(2, 3), (6, 1), (1, 2, 3)])
def test_arrays_of_any_shape(plain, shape):
    for order in (ORDERS.reshape(shape), ORDERS):
        assert_allclose(run(START.reshape(shape), order), plain.reshape(-1, *shape))


def test_one_order_for_each_row(plain):
    ys = run(np.ones((2, 3)), [[0.5], [0.6]])
    assert_allclose(ys[:, :, 2], plain[:, :2] / START[None, :2])


def test_pytree_state(plain):
    y0 = {"a": 1, "b": (START[1:3], START[3:].reshape(3, 1))}
    ys = run(y0, {"a": 0.5, "b": (ORDERS[1:3], ORDERS[3:])})
    assert_allclose(ys["a"], plain[:, 0])
    assert_allclose(ys["b"][0], plain[:, 1:3])
    assert_allclose(ys["b"][1], plain[:, 3:, None])


def test_named_tuple_state(plain):
    class Pair(NamedTuple):
        x: float
        v: float

    ys = run(Pair(1, 2), Pair(0.5, 0.6), lambda t, y, _: Pair(-y.x, -y.v))
    assert_allclose(ys.v, plain[:, 1])


def test_field_may_return_a_list(plain):
    assert_allclose(
        run([1, 2], [0.5, 0.6], lambda t, y, _: [-y[0], -y[1]]), plain[:, :2]
    )


@pytest.mark.parametrize("y0", [1, 1 + 0j])
def test_complex_field(y0):
    sol = fj.solve(relaxation(0.7, -0.5 + 2j, y0), 1, 1e-4)
    assert_allclose(sol.ys[-1], mittag_leffler(-0.5 + 2j, 0.7), atol=1e-6)


def test_real_parts_of_a_mixed_state_stay_real(plain):
    ys = run({"x": 1, "z": 2j}, {"x": 0.5, "z": 0.6})
    assert ys["x"].dtype == np.float64
    assert_allclose(ys["z"], 1j * plain[:, 1])


def test_field_may_be_a_module(plain):
    layer = eqx.nn.Linear(6, 6, use_bias=False, key=jax.random.key(0))

    class Field(eqx.Module):
        layer: eqx.nn.Linear
        squash: object = jnp.positive

        def __call__(self, t, y, args):
            return self.squash(self.layer(y))

    field = Field(eqx.tree_at(lambda m: m.weight, layer, -jnp.eye(6)))
    assert_allclose(run(START, ORDERS, field), plain)


def test_constant_field_gives_a_power_law():
    sol = fj.solve(fj.System(lambda t, y, _: 1, 0, 0.5), 9, 0.01, t0=5)
    assert_allclose(sol.ys, 2 * np.sqrt((sol.ts - 5) / np.pi), atol=1e-10)


def test_args_keep_indices_flags_and_text():
    def field(t, y, args):
        assert args["mode"] == "swap"
        assert args["on"] is True
        return args["A"] @ y[args["index"]]

    args = {
        "A": [[0, -1], [-1, 0]],
        "index": np.array([1, 0]),
        "mode": "swap",
        "on": True,
    }
    sol = fj.solve(fj.System(field, [1, 2], 0.5, args), 1, 0.01)
    assert_allclose(sol.ys, fj.solve(fj.System(linear, [1, 2], 0.5, -1), 1, 0.01).ys)


def test_a_new_system_sees_an_object_as_it_now_is():
    class Model:
        def field(self, t, y, args):
            return -self.rate * y

    model = Model()
    for rate in (1, 5):
        model.rate = rate
        assert_allclose(run(1, 1, model.field)[-1], np.exp(-model.rate), atol=1e-3)
