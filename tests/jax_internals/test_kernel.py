"""Compiling the loop as one kernel changes no result and refuses no field."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import gamma
from numpy.testing import assert_allclose

import fracjax as fj
from fracjax._jax import kernel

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


def results(field):
    jax.clear_caches()  # Or the second call would reuse the programs of the first.
    system = fj.System(field, [0.1, 0.4, 0.3, 0.2], 0.8, 1.0)

    def end(k):
        return fj.solve(system.replace(args=k), 0.5, 0.01).ys[-1].sum()

    return np.array([end(1.0), jax.grad(end)(1.0)])


@pytest.mark.parametrize("name", FIELDS)
def test_results_do_not_depend_on_the_hint(name, monkeypatch):
    if not kernel.NEEDS_HINT:
        pytest.skip("this JAX compiles small loops into one kernel unasked")
    hinted = results(FIELDS[name])
    monkeypatch.setattr(kernel, "NEEDS_HINT", False)
    assert_allclose(hinted, results(FIELDS[name]), rtol=1e-12)


def test_large_batches_fall_back():
    def end(k):
        system = fj.System(FIELDS["matrix-vector"], np.ones(4), 0.8, k)
        return fj.solve(system, 0.5, 0.01).ys[-1].sum()

    batched = jax.vmap(jax.value_and_grad(end))(jnp.ones(2000))
    assert_allclose(np.array(batched)[:, -1], jax.value_and_grad(end)(1.0))


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="the hint is for the CPU")
def test_the_loop_of_a_small_system_is_one_kernel():
    run = jax.jit(lambda system: fj.solve(system, 10, 0.01))
    assert "xla_cpu_small_call" in run.lower(fj.systems.chua()).compile().as_text()


USUAL = "matrix-vector", "table", "assignments", "special functions"
SMALL = {name: fj.System(FIELDS[name], np.ones(4), 0.8, 1.0) for name in USUAL}


@pytest.mark.skipif(not kernel.NEEDS_HINT, reason="later JAX needs no hint")
@pytest.mark.parametrize(
    "solver", [fj.PECE(), fj.Trapezoid()], ids=["PECE", "Trapezoid"]
)
@pytest.mark.parametrize("name", [*USUAL, "delay"])
def test_usual_fields_keep_their_gradient_in_kernels(name, solver, monkeypatch):
    judge, refused = kernel._emittable_site, []

    def recorded(site):
        if not judge(site):
            refused.append(site.name)
        return not refused

    def end(system):
        return fj.solve(system, 1, 0.01, solver=solver).ys[-1].sum()

    monkeypatch.setattr(kernel, "_emittable_site", recorded)
    jax.jit(jax.grad(end)).lower(SMALL.get(name, fj.systems.hopfield())).compile()
    assert refused == []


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
