"""Each mistake gets an error that names the argument and the remedy."""

import math
from types import SimpleNamespace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from problems import delayed, lagged_decay, linear, relaxation

import fracjax as fj


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"order": 0}, r"order must lie in \(0, 2\)"),
        ({"order": [0.5, 2.0]}, "order must lie.*2.0"),
        ({"order": np.nan}, "order must lie.*nan"),
        ({"order": "0.5"}, "order must be a number"),
        ({"order": 0.5j}, "order must be real"),
        ({"order": [0.5]}, "order has 1 entries.*2 components"),
        ({"order": [0.5] * 3}, "order has 3 entries.*one for each component"),
        (
            {"y0": {"a": 1, "b": 2}, "order": [0.5, 0.6]},
            "order must have the structure",
        ),
        ({"y0": []}, "y0 is empty"),
        ({"y0": None}, "y0 is empty"),
        ({"y0": [1, np.inf]}, "y0 holds inf"),
        ({"f": lambda t, y, a: y[0]}, r"output of f has shape \(\).*\(2,\)"),
        ({"f": lambda t, y, a: [y, y]}, r"output of f has shape \(2, 2\)"),
        ({"f": lambda t, y, a: None}, "output of f must be a number"),
        ({"f": lambda t, y: y}, r"f\(t, y, args\), but it takes \(t, y\)"),
        ({"f": lagged_decay}, r"Without a delay.*f\(t, y, args\)"),
        ({"f": 3}, "Pass a function"),
        ({"f": lambda t, y, a: np.sin(y)}, "Use jax.numpy"),
        ({"f": lambda t, y, a: y if t > 1 else -y}, "jnp.where"),
        ({"f": lambda t, y, a: math.sin(t) * y}, "jnp.sin"),
        ({"delay": 1}, r"With a delay.*f\(t, y, y_lag, args\)"),
        ({"history": 1}, "history is given without a delay"),
        ({"f": lagged_decay, "delay": -1}, "delay must be finite and not negative"),
        ({"f": lagged_decay, "delay": [1, np.nan]}, "delay must be finite"),
        ({"f": lagged_decay, "delay": np.inf}, "delay must be finite"),
        ({"f": lagged_decay, "delay": [[1]]}, "flat sequence"),
        ({"f": lagged_decay, "delay": 2, "max_delay": 1}, "larger max_delay"),
        ({"f": lagged_decay, "delay": 1, "history": [1, 2, 3]}, "history has shape"),
        ({"f": lagged_decay, "delay": 1, "history": lambda: 1}, r"history\(t\)"),
        ({"region": lambda y: y > 0}, r"region\(t, y, args\)"),
        ({"region": lambda t, y, a: y}, "region must return booleans"),
        ({"args": SimpleNamespace(k=1)}, "args holds a SimpleNamespace.*Use a dict"),
        ({"y0": {"S": 1, "I": 2}, "names": ["S", "I"]}, "Leave names out"),
        ({"f": lambda t, y, a: y[a]}, "for indices, put an integer NumPy array"),
        ({"names": ["x"]}, "one name for each component"),
    ],
)
def test_bad_system(fields, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fj.System(**{"f": linear, "y0": [1, 2], "order": 0.5, "args": -1} | fields)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dt": 0}, "dt must be positive"),
        ({"dt": -0.1}, "dt must be positive"),
        ({"dt": np.nan}, "dt must be one finite"),
        ({"t1": 0}, "t1 must be greater than t0"),
        ({"t0": 2}, "t1 must be greater than t0"),
        ({"t1": np.inf}, "t1 must be one finite"),
        ({"t1": (0, 1)}, "t1 must be one finite"),
        ({"horizon": 0.5}, "horizon = 0.5 is before t1"),
        ({"ts": [0.5, 1.001]}, "ts holds 1.001.*outside the span"),
        ({"ts": [-0.001]}, "outside the span"),
        ({"ts": [np.nan]}, "outside the span"),
        ({"ts": []}, "flat sequence"),
        ({"ts": [1], "save_every": 2}, "Give one of them"),
        ({"save_every": 0}, "save_every must be a whole number"),
        ({"save_every": 0.1}, "save_every must be a whole number"),
        ({"solver": fj.PECE}, r"instance, such as PECE\(\)"),
        ({"system": linear}, "system must be a System"),
        ({"dt": 1e-13}, "too large.*larger dt"),
        ({"system": relaxation(y0=np.ones(10**5)), "dt": 1e-8}, "memory.*save_every"),
        (
            {"system": delayed().replace(y0=np.ones(10**5)), "dt": 1e-8, "ts": [1]},
            "delay line.*max_delay",
        ),
    ],
)
def test_bad_solve(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fj.solve(**{"system": relaxation(), "t1": 1, "dt": 0.1} | arguments)


@pytest.mark.slow
@pytest.mark.parametrize("transform", [lambda f: f, jax.grad, jax.vmap])
def test_checks_fire_under_jit(transform):
    def end(values):
        ts = values.pop("ts")
        return fj.solve(delayed().replace(**values), 1, 0.1, ts=ts, throw=False).ys[0]

    run = jax.jit(transform(end))
    good = dict.fromkeys(["order", "delay", "y0", "ts"], 0.5)
    for name, value, message in [
        ("order", 2.5, "order must lie.*2.5"),
        ("order", np.nan, "order must lie"),
        ("delay", -1.0, "not negative"),
        ("delay", 2.5, "exceeds max_delay = 2"),
        ("y0", np.nan, "finite initial state"),
        ("ts", 2.0, "outside the span"),
    ]:
        values = good | {name: value}
        if transform is jax.vmap:
            values = {key: np.array([0.5, x]) for key, x in values.items()}
        with pytest.raises(Exception, match=message):
            jax.block_until_ready(run(values))


def test_a_system_edited_as_a_tree_is_checked_too():
    system = eqx.tree_at(lambda s: s.order, relaxation(), jnp.array(2.2))
    with pytest.raises(ValueError, match="order must lie"):
        fj.solve(system, 1, 0.1)


def test_sizes_cannot_be_traced():
    with pytest.raises(TypeError, match="dt sets the size.*static"):
        jax.jit(lambda dt: fj.solve(relaxation(), 1, dt))(0.1)
    with pytest.raises(TypeError, match="t1 is static.*put that in ts"):
        jax.grad(lambda t1: fj.solve(relaxation(), t1, 0.1).ys[-1])(1.0)
    with pytest.raises(ValueError, match="Give max_delay"):
        jax.jit(lambda delay: delayed(delay=delay))(1.0)
