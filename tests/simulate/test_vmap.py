"""A user's `vmap` over `solve`, which becomes a batch, against single runs."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import fracjax as fj

NETWORK = fj.systems.hopfield()
VALUES = np.linspace(0.6, 1.3, 70)  # Two chunks, the second of them padded.


def run(value):
    system = NETWORK.replace(order=value, delay=value, b22=value, y0=[value, 0.1])
    return fj.solve(system, 3, 0.05, save_every=7)


def last(value):
    return run(value).ys[-1, 0]


@pytest.mark.parametrize("members", [0, 3, 70])
def test_every_member_is_its_single_run(members):
    batch = jax.vmap(run)(VALUES[:members])
    assert batch.ts.shape == (members, 10)
    assert batch.ok.shape == (members,)
    for value, ys in zip(VALUES, batch.ys, strict=False):
        np.testing.assert_allclose(ys, run(value).ys, atol=1e-12)


@pytest.mark.slow
def test_nested_maps_and_gradients_on_either_side():
    expected = [jax.value_and_grad(last)(value) for value in VALUES[:32]]
    values, slopes = np.transpose(expected)
    nested = jax.jit(jax.vmap(jax.vmap(last)))(VALUES[:32].reshape(2, 16))
    np.testing.assert_allclose(nested.ravel(), values, atol=1e-12)
    outside = jax.grad(lambda x: jax.vmap(last)(x).sum())(VALUES[:32])
    np.testing.assert_allclose(outside, slopes, atol=1e-10)
    np.testing.assert_allclose(
        jax.vmap(jax.grad(last))(VALUES[:32]), slopes, atol=1e-10
    )


@pytest.mark.slow
def test_values_that_the_field_closes_over_and_times_of_each_members_own():
    def closed(k):
        return fj.solve(fj.System(lambda t, y, args: k, 0, 1), 1, 0.1).ys[-1]

    def at(t):
        return fj.solve(fj.System(lambda t, y, args: 2, 0, 1), 2, 0.1, ts=t[None]).ys[0]

    np.testing.assert_allclose(jax.vmap(closed)(VALUES), VALUES)
    np.testing.assert_allclose(jax.vmap(at)(jnp.asarray(VALUES)), 2 * VALUES)


@pytest.mark.slow
def test_one_member_fails_alone_and_a_bad_order_is_refused():
    def grow(y0, order=1.0):
        system = fj.System(lambda t, y, args: y**2, y0, order)
        return fj.solve(system, 0.5, 0.01, throw=False).ok

    starts = np.where(np.arange(20) == 13, 50.0, 1.0)
    np.testing.assert_array_equal(jax.vmap(grow)(starts), starts == 1)
    with pytest.raises(Exception, match="order must lie in"):
        jax.block_until_ready(jax.vmap(grow)(np.ones(20), starts))
