"""The loop compiles into one kernel if it can, and is right for any field."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import gamma
from numpy.testing import assert_allclose
from problems import textbook_pece

import fracjax as fj

pytestmark = pytest.mark.slow

MATRIX = np.eye(4) + 0.1 * np.random.default_rng(0).normal(size=(4, 4))
WIDE = np.random.default_rng(1).normal(size=(4, 2000)) / 50

FIELDS = {
    "elementwise": lambda t, y, k: -k * jnp.sin(y),
    "matrix-vector": lambda t, y, k: -k * MATRIX @ y,
    "matrix-matrix": lambda t, y, k: -k * (y.reshape(2, 2) @ y.reshape(2, 2)).ravel(),
    "wide": lambda t, y, k: -k * (WIDE * jnp.tanh(y @ WIDE)[None]).sum(1),
    "lapack": lambda t, y, k: -jnp.linalg.solve(k * MATRIX + jnp.diag(y**2), y),
    "fft": lambda t, y, k: -k * jnp.fft.ifft(jnp.fft.fft(y) ** 2).real,
    "scatter and sort": lambda t, y, k: -jnp.sort(y).at[jnp.argmax(y)].mul(k),
    "table": lambda t, y, k: -jnp.interp(t * k, jnp.arange(4.0), y) * y,
    "assignments": lambda t, y, k: (-k * y).at[0].set(y @ y).at[1:].add(y[:-1]),
    "special functions": lambda t, y, k: -jnp.arcsinh(y).cumsum() / gamma(1 + k),
    "callback": lambda t, y, k: k * jax.pure_callback(np.cos, t, t) - y,
}


def test_a_field_may_hold_any_operation():
    def field(t, y, k):
        return jnp.stack([f(t, x, k) for f, x in zip(FIELDS.values(), y, strict=True)])

    def end(k):
        return fj.solve(fj.System(field, y0, 0.8, k), 0.5, 0.01).ys[-1]

    def flat(t, y, _):
        return compiled(t, y.reshape(y0.shape), 1.0).ravel()

    y0, compiled = np.tile([0.1, 0.4, 0.3, 0.2], (len(FIELDS), 1)), jax.jit(field)
    expected = textbook_pece(flat, y0.ravel(), 0.8, 0.5, 50)[-1]
    assert_allclose(end(1.0).ravel(), expected, atol=1e-10)
    difference = (end(1 + 1e-6) - end(1 - 1e-6)).sum() / 2e-6
    assert_allclose(jax.grad(lambda k: end(k).sum())(1.0), difference, rtol=1e-6)


def test_a_large_batch_of_gradients():
    def end(k):
        system = fj.System(FIELDS["matrix-vector"], np.ones(4), 0.8, k)
        return fj.solve(system, 0.5, 0.01).ys[-1].sum()

    batched = jax.vmap(jax.value_and_grad(end))(jnp.ones(2000))
    assert_allclose(np.array(batched)[:, -1], jax.value_and_grad(end)(1.0))


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="a matter of the CPU")
@pytest.mark.skipif(jax.__version_info__ < (0, 12), reason="JAX 0.11 needs a flag")
def test_the_loop_of_a_small_system_is_one_kernel():
    run = jax.jit(lambda system: fj.solve(system, 10, 0.01))
    assert "xla_cpu_small_call" in run.lower(fj.systems.chua()).compile().as_text()


def test_transposing_a_linearisation():
    def end(k):
        return fj.solve(fj.System(FIELDS["elementwise"], 1, 0.8, k), 0.5, 0.01).ys[-1]

    (slope,) = jax.linear_transpose(jax.linearize(end, 1.0)[1], 1.0)(1.0)
    assert_allclose(slope, jax.jacfwd(end)(1.0))


SHARDED = """
import jax, jax.numpy as jnp, numpy as np, fracjax as fj
jax.config.update("jax_num_cpu_devices", 2)
mesh = jax.sharding.Mesh(jax.devices("cpu"), "x")
y0 = jax.device_put(np.arange(4.0), jax.NamedSharding(mesh, jax.P("x")))
def end(order, y0):
    system = fj.System(lambda t, y, _: y.mean() - y, y0, order)
    return fj.solve(system, 1, 0.01, throw=False).ys[-1, 0]
both = jax.jit(jax.value_and_grad(end))
np.testing.assert_allclose(both(0.8, y0), both(0.8, np.arange(4.0)), rtol=1e-4)
"""


def test_sharded_state():
    subprocess.run([sys.executable, "-c", SHARDED], check=True, timeout=300)
