"""Neural fractional equations."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import erfcx

import fracjax as fj
from fracjax import nn

pytestmark = pytest.mark.slow

TS = np.linspace(0, 2, 21)
STARTS = np.array([[1.0, -2.0], [0.5, 3.0], [-1.0, 1.0]])


def network(inputs=2, seed=0):
    return nn.FractionalMLP(inputs, 2, 5, activation=jnp.tanh, key=jax.random.key(seed))


def decay(t, y, unknown):
    return -unknown["rate"] * y


@pytest.mark.parametrize("solver", [None, fj.Trapezoid()])
def test_trajectories_from_a_later_start_at_uneven_times(solver):
    ts = np.array([5, 5.33, 6, 7.01])
    model = nn.NeuralFDE({"rate": 1}, 0.5, ts, 0.002, field=decay, solver=solver)
    for times, found in [(ts, model(STARTS)), (ts + 4, model(STARTS, ts + 4))]:
        expected = STARTS[:, None] * erfcx(np.sqrt(times - 5))[None, :, None]
        assert_allclose(found, expected, atol=3e-4)
    assert_allclose(model(STARTS[1]), model(STARTS)[1])


def test_the_network_sees_the_state_then_each_delayed_state():
    net, orders, delays = network(6), [0.7, 1.2], [0.3, 0.5]

    def f(t, y, y_lag, args):
        return net(jnp.hstack([y, y_lag[0], y_lag[1]]))

    expected = fj.solve(fj.System(f, STARTS[0], orders, delay=delays), 2, 0.1).ys
    assert_allclose(
        nn.NeuralFDE(net, orders, TS, 0.1, delay=delays)(STARTS)[0], expected
    )


def test_each_components_order_and_a_constant_are_recovered():
    orders = np.array([[0.6, 1.3]])
    shapes = fj.mittag_leffler(-1.5 * TS[:, None] ** orders, orders)
    ys = STARTS[:, None] * np.asarray(shapes)[None]
    ys[0, 3:9], ys[1, 1:, 0] = np.nan, np.nan
    model = nn.NeuralFDE({"rate": 1}, [1, 1], TS, 0.01, field=decay)
    found = nn.train(model, ys, optimiser=optax.adam(0.03), epochs=300).model
    assert_allclose(found.order, orders[0], atol=2e-3)
    assert_allclose(found.network["rate"], 1.5, atol=2e-3)


def test_a_delay_is_learned_while_the_order_is_kept():
    def field(t, y, y_lag, unknown):
        return -unknown["rate"] * y_lag

    # By the method of steps, for y′ = −y(t − 0.8) with a history of 1.
    lags = np.maximum(TS[:, None] - [0, 0.8, 1.6], 0)
    ys = (1 + lags ** [1, 2, 3] @ [-1, 1 / 2, -1 / 6])[None, :, None]
    options = {"delay": 0.6, "learn_delay": True, "learn_order": False}
    model = nn.NeuralFDE({"rate": 0.8}, 1, TS, 0.02, field=field, **options)
    found = nn.train(model, ys, optimiser=optax.adam(0.02), epochs=300).model
    assert found.order == 1
    assert_allclose(found.delay, 0.8, atol=2e-3)


def test_a_failed_solve_stops_its_own_member_only():
    ys = STARTS[:, None] * np.exp(-TS)[None, :, None]

    def fit(rate):
        model = nn.NeuralFDE({"rate": rate}, 0.9, TS, 0.1, field=decay)
        return nn.train(model, (STARTS, ys), epochs=3, batch_size=2, throw=False)

    assert_array_equal(jax.vmap(fit)(jnp.array([1.0, 30.0])).ok, [True, False])
    with pytest.raises(fj.SolveError, match="unstable"):
        nn.NeuralFDE({"rate": 30}, 0.9, TS, 0.1, field=decay)(STARTS)


def test_saving_with_an_equinox_network(tmp_path):
    def model(order, seed):
        net = eqx.nn.MLP(2, 2, 4, 1, jnp.tanh, key=jax.random.key(seed))
        return nn.NeuralFDE(net, order, TS, 0.1)

    eqx.tree_serialise_leaves(tmp_path / "model.eqx", model(0.7, 0))
    loaded = eqx.tree_deserialise_leaves(tmp_path / "model.eqx", model(0.9, 1))
    assert_array_equal(loaded(STARTS), model(0.7, 0)(STARTS))


@pytest.mark.parametrize("learned", [True, False])
def test_a_delay_is_loaded_whatever_the_first_guess(tmp_path, learned):
    saved, guess = (
        make(network=network(4), delay=delay, learn_delay=learned)
        for delay in (1.4, 0.3)
    )
    eqx.tree_serialise_leaves(tmp_path / "model.eqx", saved)
    loaded = eqx.tree_deserialise_leaves(tmp_path / "model.eqx", guess)
    assert loaded.delay == 1.4
    assert_allclose(loaded(STARTS), saved(STARTS))


def make(**options):
    given = {"network": network(), "order": 0.8, "ts": TS, "dt": 0.1}
    return nn.NeuralFDE(**given | options)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: make(order=2), r"order must lie in \[0.05, 1.95\]"),
        (lambda: make(order_bounds=(0, 1)), "0 < low"),
        (lambda: make(ts=TS[::-1]), "rise strictly"),
        (lambda: make(ts=10), "two or more"),
        (lambda: make(network={"k": 1}), "give a field"),
        (lambda: make(field=lambda y, net: y), "field must take"),
        (lambda: make(learn_delay=True), "Give delay"),
        (lambda: make(delay=-1), "not negative"),
        (lambda: make(delay=2, max_delay=1), "exceeds max_delay"),
        (lambda: make(delay=1)(STARTS), "in_size=2"),
        (lambda: make(order=[1, 1, 1])(STARTS), "3 entries"),
        (lambda: make().loss(np.ones((21, 2))), r"ys\[None\]"),
        (lambda: make().loss(np.ones((21, 3, 2))), r"\(trajectories, 21, size\)"),
        (lambda: nn.train(make(), np.ones((21, 2))), r"ys\[None\]"),
        (lambda: nn.train(make(), (TS, np.ones((21, 21, 2)))), r"\(y0, ys\)"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mistake()


def test_a_missing_first_sample_asks_for_the_starts():
    model = fj.nn.NeuralFDE(jnp.negative, 0.9, [0, 1], 0.1)
    with pytest.raises(ValueError, match=r"first sample is missing.*\(y0, ys\)"):
        model.loss([[[np.nan], [1.0]]])
