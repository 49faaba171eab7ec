"""Derivatives, and `jit`, `vmap` and `grad` in every order."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose
from problems import delayed, relaxation

import fracjax as fj

MODES = pytest.mark.parametrize("derivative", [jax.grad, jax.jacfwd])


@MODES
@pytest.mark.parametrize(
    ("order", "exact"), [(0.6, -0.14053398279353), (1.0, -0.06505432440651)]
)
def test_derivative_in_the_order(derivative, order, exact):
    slope = derivative(lambda q: fj.solve(relaxation(q), 1, 2e-5).ys[-1])(order)
    assert slope == pytest.approx(exact, abs=1e-7)


@pytest.mark.slow
def test_derivative_near_order_one_in_float32():
    with jax.enable_x64(False):
        slope = jax.grad(lambda q: fj.solve(relaxation(q), 1, 1e-3).ys[-1])
        assert_allclose([slope(1.0), slope(1 - 1e-5)], -0.06505432, atol=2e-5)


@pytest.mark.slow
def test_derivative_in_the_delay():
    slope = jax.grad(lambda tau: fj.solve(delayed(delay=tau), 4.5, 1e-4).ys[-1])(1.0)
    assert slope == pytest.approx(0.49736666452268, abs=1e-6)


@pytest.mark.slow
def test_derivative_at_zero_delay():
    # y′ = −y(t − τ) decays at the rate 1 + τ + O(τ²).
    system = delayed(order=1, delay=0)
    slope = jax.grad(lambda d: fj.solve(system.replace(delay=d), 1, 1e-4).ys[-1])(0.0)
    assert slope == pytest.approx(-np.exp(-1), abs=1e-4)


class Ramp(eqx.Module):
    level: jax.Array

    def __call__(self, t):
        return self.level * (1 + t)


def two_delays(t, y, lag, args):
    return args["A"] @ jnp.sin(y) - args["k"] * lag[0] + lag[1][::-1] / 3


@pytest.mark.slow
@pytest.mark.parametrize("saving", [{}, {"save_every": 7}, {"ts": [1.234, 0.3]}])
def test_every_leaf_against_finite_differences(saving):
    args = {"A": [[0.1, -1], [1, 0.2]], "k": 1}
    history = Ramp(jnp.array([0.9, 0.5]))
    system = fj.System(
        two_delays, [1, 0.5], [0.7, 0.9], args, [0.4321, 0.0043], history
    )
    flat, rebuild = ravel_pytree(system)

    def loss(flat):
        return jnp.sum(fj.solve(rebuild(flat), 1.53, 0.01, **saving).ys ** 2)

    both = jax.jit(jax.value_and_grad(loss))
    nudges = 1e-6 * np.eye(len(flat))
    expected = [(both(flat + d)[0] - both(flat - d)[0]) / 2e-6 for d in nudges]
    assert_allclose(both(flat)[1], expected, rtol=1e-6, atol=1e-7)
    if "ts" in saving:
        assert_allclose(jax.jit(jax.jacfwd(loss))(flat), expected, rtol=1e-6, atol=1e-7)


@pytest.mark.slow
def test_constant_history_enters_linearly():
    def end(history, y0):
        return fj.solve(delayed(history=history).replace(y0=y0), 3, 0.01).ys[-1]

    both = jax.value_and_grad(end)
    assert_allclose(both(0.3, 1.0)[1], both(1.0, 0.0)[0])


@pytest.mark.slow
def test_padding_never_calls_the_field_beyond_t1():
    def end(scale):
        system = fj.System(lambda t, y, s: s * jnp.sqrt(1 - t), 0, 1, scale)
        return fj.solve(system, 1, 1 / 1001).ys[-1]

    assert_allclose(jax.value_and_grad(end)(1.0), 2 / 3, atol=1e-4)


def end_state(order, delay):
    system = fj.systems.hopfield().replace(order=order, delay=delay)
    return fj.solve(system, 3, 0.05).ys[-1, 0]


@pytest.mark.slow
def test_transformations_compose_in_any_order():
    points = jnp.array([0.6, 0.9, 1.0]), jnp.array([0.02, 1.0, 1.33])
    grad = jax.grad(end_state, (0, 1))
    expected = np.transpose([grad(*point) for point in zip(*points, strict=True)])

    def total(f):
        return jax.grad(lambda *xs: f(*xs).sum(), (0, 1))

    for composed in (
        jax.vmap(jax.grad(jax.jit(end_state), (0, 1))),
        total(jax.jit(jax.vmap(end_state))),
        jax.jit(jax.vmap(jax.jacfwd(end_state, (0, 1)))),
    ):
        assert_allclose(composed(*points), expected, rtol=1e-9)


@pytest.mark.slow
def test_second_derivative():
    def end(order):
        return fj.solve(relaxation(order), 1, 0.01).ys[-1]

    slope = jax.jit(jax.grad(end))
    expected = float(slope(0.70001) - slope(0.69999)) / 2e-5
    assert jax.hessian(end)(0.7) == pytest.approx(expected, rel=1e-6)
    assert jax.grad(jax.grad(end))(0.7) == pytest.approx(expected, rel=1e-6)


def test_new_values_do_not_compile_again(compilations):
    system = fj.systems.hopfield(b22=2.1)
    fj.solve(system, 7, 0.07)
    assert compilations
    compilations.clear()
    fj.solve(system.replace(order=1, delay=1.7, b22=3, a=2, y0=[1, 0]), 7, 0.07)
    fj.solve(system.replace(order=np.float32(0.5), delay=0), 7, 0.07)
    assert not compilations


def scratch_bytes(function, *arguments):
    compiled = jax.jit(function).lower(*arguments).compile()
    return compiled.memory_analysis().temp_size_in_bytes


def final_sum(steps):
    return lambda s: fj.solve(s, steps / 1000, 0.001, ts=[steps / 1000]).ys.sum()


@pytest.mark.slow
@pytest.mark.parametrize("system", [fj.systems.chua(), fj.systems.hopfield()])
def test_memory_of_a_run_is_constant_and_of_its_gradient_is_small(system):
    short, long = (scratch_bytes(final_sum(n), system) for n in (10**4, 10**7))
    assert long < 2 * short
    short, long = (
        scratch_bytes(jax.grad(final_sum(n)), system) for n in (10**6, 10**7)
    )
    assert long < 2 * short < 100e6


@pytest.mark.slow
def test_the_gradient_of_a_variable_order_keeps_no_modes():
    # The modes of one component at one step would take some 700 bytes.
    system = fj.systems.cancer(uncertainty=0.005)
    assert scratch_bytes(jax.grad(final_sum(10**5)), system) < 300 * 3 * 10**5


@pytest.mark.slow
def test_checkpointed_gradient_matches_forward_mode():
    def loss(order):
        system = fj.System(lambda t, y, lag, _: -lag, np.ones(40), order, delay=0.5)
        return jnp.sum(fj.solve(system, 2.0003, 1e-4, save_every=100).ys ** 2)

    assert_allclose(jax.grad(loss)(0.8), jax.jacfwd(loss)(0.8), rtol=1e-10)
