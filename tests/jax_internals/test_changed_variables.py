"""A function gives results for the variables as they are now, as plain Python would."""

import dataclasses
import functools
import random
import types
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline

import fracjax as fj
from fracjax._jax.programs import current_values

level = 1.0


def toward_level(t, y, args):
    return level - y


def constant(t, y, args):
    return level


def set_level(monkeypatch, value):
    monkeypatch.setitem(globals(), "level", value)


def end(system):
    return fj.solve(system, 1, 0.125).ys[-1]


def test_a_solve_follows_a_global(monkeypatch):
    system = fj.System(constant, 0, 1)
    for value in 1.0, 3.0:
        set_level(monkeypatch, value)
        assert_allclose(end(system), value)


def growing(t, y, args):
    return (level - args) * y


def read_by_observe(t, y, args):
    return y / level


def miss(model, batch):
    return (model - level) ** 2


RESTING, GROWING = fj.System(toward_level, 0.5, 1), fj.System(growing, 1, 1, 0)
STILL, NEWTON = fj.System(lambda t, y, _: 0, 2, 1), optax.sgd(0.5)
VERBS = {
    "adaptive solve": lambda: fj.solve(RESTING, 40).ys[-1],
    "sweep": lambda: fj.sweep(RESTING, {"y0": [0, 1]}, 40, 0.1).values,
    "continuation": lambda: (
        fj.continuation(RESTING, {"order": [1]}, 40, 0.1).up.values.final
    ),
    "equilibria": lambda: fj.equilibria(RESTING),
    "lyapunov": lambda: fj.lyapunov(GROWING, 2, 0.005).exponents,
    "stability": lambda: fj.stability(GROWING, 0).roots,
    "stability_boundary": lambda: fj.stability_boundary(GROWING, 0, "args", (0, 4.1)),
    "fit": lambda: fj.fit(STILL, [1, 2], [1, 1], "y0", read_by_observe).estimates["y0"],
    "train": lambda: fj.nn.train(jnp.zeros(()), [0], loss=miss, optimiser=NEWTON).model,
}


@pytest.mark.slow
@pytest.mark.parametrize("verb", VERBS)
def test_every_verb_follows_a_global(monkeypatch, verb):
    for value in 1.0, 3.0:
        set_level(monkeypatch, value)
        assert_allclose(VERBS[verb](), value, rtol=1e-3)


@pytest.fixture
def clearings(monkeypatch):
    calls = []
    monkeypatch.setattr(jax, "clear_caches", lambda: calls.append(None))
    return calls


def use(f):
    """What a verb does, without the compiling."""
    with current_values(f):
        f()


@dataclasses.dataclass(slots=True)
class Tank:
    rate: float = 1.0
    result: float = 0.0

    def __hash__(self):
        return id(self)

    @property
    def doubled(self):
        return 2 * self.rate

    def field(self):
        return self.doubled


class Cistern(Tank):
    def field(self):
        return super().field() + 1


class Inflow(NamedTuple):
    share: float

    def __call__(self):
        return self.share * level


class Leak(eqx.Module):
    def __call__(self):
        return level


def rate_of(settings):
    return settings.rate


def ways_to_read():
    """Functions, each with something that changes what it gives."""
    table, matrix, rates = {"k": [1, 2]}, np.eye(2), pd.DataFrame({"k": [1.0]})
    tank, settings = Tank(), types.SimpleNamespace(rate=1)
    module = types.ModuleType("settings")
    module.rate = 1
    held = {"array": jnp.ones(2), "function": jnp.sin, "signal": fj.Signal([0], [1])}
    held["spline"], cistern = CubicSpline([0, 1], [0, 1]), Cistern()

    def level_up():
        globals()["level"] += 1

    return {
        "dict": (lambda: table["k"][1], lambda: table["k"].reverse()),
        "array": (lambda: matrix[0, 1], lambda: matrix.fill(3)),
        "frame": (lambda: rates["k"][0], lambda: rates.update({"k": [2.0]})),
        "method": (tank.field, lambda: setattr(tank, "rate", 2)),
        "helper": (lambda: rate_of(settings), lambda: setattr(settings, "rate", 2)),
        "module": (lambda: module.rate, lambda: setattr(module, "rate", 2)),
        "default": (lambda k=table: k["k"], lambda: table["k"].append(3)),
        "partial": (functools.partial(constant, 0, 0, 0), level_up),
        "jitted": (jax.jit(lambda: level), level_up),
        "nested": (lambda: sum(level for _ in range(2)), level_up),
        "parent": (cistern.field, lambda: setattr(cistern, "rate", 2)),
        "named tuple": (Inflow(0.5), level_up),
        "new object": (
            lambda: held["spline"](0),
            lambda: held.update(spline=CubicSpline([0, 1], [2, 3])),
        ),
        "whole dict": (lambda: dict(**table), lambda: table.update(other=1)),
        "Equinox": (Leak(), level_up),
        "JAX array": (lambda: held["array"], lambda: held.update(array=jnp.zeros(2))),
        "function": (lambda: held["function"], lambda: held.update(function=jnp.cos)),
        "signal": (
            lambda: held["signal"](0),
            lambda: held.update(signal=fj.Signal([0], [2])),
        ),
    }


@pytest.mark.parametrize("way", ways_to_read())
def test_a_change_is_seen_however_it_is_read(monkeypatch, clearings, way):
    set_level(monkeypatch, 1.0)
    f, change = ways_to_read()[way]
    use(f), use(f)
    assert not clearings
    change()
    use(f), use(f)
    assert len(clearings) == 1


def test_what_is_not_read_costs_no_compilation(monkeypatch, clearings):
    tank, args, calls = Tank(), types.SimpleNamespace(level=1), []
    state = {"k": 1, "runs": []}

    def f():
        calls.append(None)
        return tank.field() * args.level * state["k"]

    for value in range(3):
        use(f)
        set_level(monkeypatch, value)
        tank.result = value
        calls.clear()
        state["runs"].append(value)
    assert not clearings


@pytest.mark.parametrize(
    "draw",
    [np.random.RandomState(0).randn, np.random.default_rng(0).normal, random.random],
)
def test_a_field_that_draws_random_numbers_is_refused(draw):
    with pytest.raises(ValueError, match=r"np\.random.*Signal"):
        fj.System(lambda t, y, _: draw() - y, 1, 0.8)


def test_a_constant_that_repeats_but_for_rounding_is_accepted():
    jitter = np.random.default_rng(0).normal
    assert_allclose(end(fj.System(lambda t, y, _: 2 + 1e-12 * jitter(), 0, 1)), 2)


def test_noise_from_a_key_is_accepted():
    key = jax.random.key(0)

    def f(t, y, args):
        return jax.random.normal(key) + jax.random.normal(jax.random.key(1))

    assert_allclose(end(fj.System(f, 0, 1)), f(0, 0, 0))
