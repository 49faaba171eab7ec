"""A GPU gives what the CPU gives. All but the first test are skipped without one."""

import pickle
import re
import subprocess
import sys
from os import environ

import jax
import numpy as np
import pytest

import fracjax as fj

ORDERS = np.linspace(0.7, 0.9, 64)
needs_gpu = pytest.mark.skipif(jax.default_backend() != "gpu", reason="needs a GPU")


def computations():
    """Each is traced whole, and short enough that rounding cannot grow into chaos."""
    network, wide = fj.systems.hopfield(), fj.systems.diffusion(points=40)
    linear = fj.System(lambda t, y, a: a @ y, [1, 2], 0.8, [[-1, 0.3], [0.7, -2]])

    def final(order):
        return fj.solve(network.replace(order=order), 10.05, 0.05).ys[-1, 0]

    return {
        "solve": lambda: final(0.9),
        "gradient": lambda: jax.grad(final)(0.9),
        "vmap": lambda: jax.vmap(final)(ORDERS),
        "own product": lambda: fj.solve(linear, 1, 0.1).ys,
        "implicit": lambda: fj.solve(wide, 0.11, 0.01, solver=fj.Trapezoid()).ys,
        "adaptive": lambda: fj.solve(fj.systems.brusselator(), 5).ys,
        "integral": lambda: fj.fractional_integral(np.cos(ORDERS).repeat(9), 0.1, 0.6),
    }


def results(bits):
    with jax.enable_x64(bits == 64):
        values = {name: run() for name, run in computations().items()}
        measures = [fj.measures.Final(), fj.measures.Range(), fj.measures.Lyapunov()]
        over = {"order": ORDERS, "delay": [0.5, 0.83]}
        swept = fj.sweep(fj.systems.hopfield(), over, 10, 0.05, measure=measures)
        return jax.device_get(values | {"sweep": swept.values})


def test_no_product_for_a_gpu_leaves_its_precision_open(monkeypatch):
    """By default a GPU would multiply float32 as TF32, which has 10 bits."""
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    jax.clear_caches()
    try:
        with jax.enable_x64(False):
            programs = [str(jax.make_jaxpr(run)()) for run in computations().values()]
    finally:
        jax.clear_caches()
    products = re.findall(r"dot_general\[(.*?)\] ", "".join(programs), re.DOTALL)
    assert len(products) > 10
    assert [product for product in products if "HIGHEST" not in product] == []


@needs_gpu
@pytest.mark.parametrize(("bits", "tolerance"), [(64, 1e-8), (32, 2e-4)])
def test_a_gpu_agrees_with_the_cpu(bits, tolerance, tmp_path):
    # In a process of its own, as the code that is traced depends on the default device.
    path = tmp_path / "cpu.pickle"
    command = [sys.executable, __file__, str(bits), path]
    subprocess.run(command, env=environ | {"JAX_PLATFORMS": "cpu"}, check=True)
    expected = pickle.loads(path.read_bytes())
    for name, value in results(bits).items():
        for ours, theirs in zip(
            *map(jax.tree.leaves, (value, expected[name])), strict=True
        ):
            np.testing.assert_allclose(ours, theirs, tolerance, tolerance, err_msg=name)


if __name__ == "__main__":
    with open(sys.argv[2], "wb") as file:
        pickle.dump(results(int(sys.argv[1])), file)
