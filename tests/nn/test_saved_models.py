"""Models that fracjax 0.1.0 saved with Equinox load, and give what they gave there.

`python tests/nn/test_saved_models.py FOLDER`, with that release installed, writes the
files. They record a stored format, so they are never written again by a later one.
"""

import json
import sys
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import fracjax as fj
from fracjax import nn

FOLDER = Path(__file__).parent / "saved_models"
TS = np.linspace(0, 1, 6)
YS = np.stack([np.cos(TS), np.where(TS == 0.4, np.nan, TS**2)], 1)
XS = np.array([[1.0, -2.0], [0.5, 3.0]])


def network(inputs, seed, **options):
    return nn.FractionalMLP(inputs, 2, 3, key=jax.random.key(seed), **options)


def hybrid_field(t, y, y_lag, unknown):
    return unknown["network"](y_lag) - unknown["rate"] * y


def hybrid(seed):
    mlp = eqx.nn.MLP(2, 2, 3, 1, jnp.tanh, key=jax.random.key(seed))
    options = {"delay": 0.5 - 0.2 * seed, "learn_delay": True, "solver": fj.Trapezoid()}
    unknown = {"network": mlp, "rate": 1.0}
    return nn.NeuralFDE(unknown, [0.7, 1.2], TS, 0.1, field=hybrid_field, **options)


def observer(seed, **options):
    key = jax.random.key(seed)
    return nn.NARXObserver([-1, -2], [0.7, 0.9], 2, 0.05, hidden=3, key=key, **options)


def full_observer(seed):
    options = {"known": lambda t, y: t * y, "solver": fj.Trapezoid()}
    return observer(seed, delays=[0.1], measured=1, **options)


def training(seed):
    history = jnp.ones(2), jnp.zeros(2), jnp.int32(2 - seed), jnp.array(not seed)
    return nn.Training(network(2, seed), *history)


def system(seed):
    args = {"input": fj.Signal([0, 1], [2, 3]), "rate": 4}
    options = {"delay": 0.5, "history": [5, 6], "dy0": [7, 8]}
    return fj.System(
        lambda t, y, y_lag, args: y_lag, [9, 10], [0.7, 1.2], args, **options
    )


def multi_term(seed):
    return fj.multi_term(lambda t, y, args: -args * y, [0.9, 0.4], [2, 3], [4], 5)


def numbers_of(system):
    names = "y0", "order", "args", "delay", "history", "dy0"
    holder = getattr(system, "left_side", system.f)
    return [getattr(system, n) for n in names], getattr(holder, "coefficients", None)


# For each kind, a function that builds it from a seed, and one that uses it.
KINDS = {
    "rlf_sigmoid": (lambda seed: nn.RLFSigmoid([0.2, 0.6]), lambda m: m(XS)),
    "caputo_sigmoid": (lambda seed: nn.ProportionalCaputoSigmoid(), lambda m: m.alpha),
    "mlp": (lambda seed: network(2, seed), lambda m: m(XS)),
    "training": (training, lambda t: (t.model(XS), t.losses, t.epochs, t.ok)),
    "system": (system, numbers_of),
    "multi_term": (multi_term, numbers_of),
    "neural_fde": (
        lambda seed: nn.NeuralFDE(network(2, seed, activation=jnp.tanh), 0.8, TS, 0.1),
        lambda m: m(XS),
    ),
    "hybrid_fde": (hybrid, lambda m: m(XS)),
    "observer": (observer, lambda m: m.track(TS, YS).ys),
    "full_observer": (full_observer, lambda m: m.forecast(TS, YS[:, 1], [1.5]).ys),
}
SOLVED = "neural_fde", "hybrid_fde", "observer", "full_observer"


def outputs(kind, model):
    leaves = jax.tree.leaves(KINDS[kind][1](model))
    return np.concatenate([np.ravel(x) for x in leaves]).tolist()


@pytest.mark.parametrize(
    "kind",
    [pytest.param(k, marks=pytest.mark.slow) if k in SOLVED else k for k in KINDS],
)
def test_a_released_file_gives_the_released_outputs(kind):
    loaded = eqx.tree_deserialise_leaves(FOLDER / f"{kind}.eqx", KINDS[kind][0](seed=1))
    expected = json.loads((FOLDER / "outputs.json").read_text(encoding="utf-8"))[kind]
    assert_allclose(outputs(kind, loaded), expected, rtol=1e-9)


@pytest.mark.core
@pytest.mark.parametrize("kind", KINDS)
def test_a_file_is_written_as_the_release_wrote_it(kind, tmp_path):
    loaded = eqx.tree_deserialise_leaves(FOLDER / f"{kind}.eqx", KINDS[kind][0](seed=1))
    eqx.tree_serialise_leaves(again := tmp_path / "again.eqx", loaded)
    assert again.read_bytes() == (FOLDER / f"{kind}.eqx").read_bytes()


def write(folder):
    """Save each kind with every number moved, so that no two arrays are alike."""
    jax.config.update("jax_enable_x64", True)
    random, found = np.random.default_rng(0), {}

    def moved(x):
        is_number = eqx.is_inexact_array(x)
        return x + random.uniform(0, 0.05, x.shape) if is_number else x

    for kind, (build, _) in KINDS.items():
        model = jax.tree.map(moved, build(seed=0))
        eqx.tree_serialise_leaves(folder / f"{kind}.eqx", model)
        found[kind] = outputs(kind, model)
    lines = [f"{json.dumps(kind)}: {json.dumps(found[kind])}" for kind in found]
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    (folder / "outputs.json").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
