"""A function gives results for the variables as they are now, as plain Python would."""

import collections
import dataclasses
import functools
import gc
import random
import sys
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
from fracjax._equation.system import read_system
from fracjax._jax import pinning, programs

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


@programs.compiled
def field_and_slope(system):
    return jax.value_and_grad(lambda y: system.f(0.0, y, system.args))(system.y0)


def as_compiled(system):
    """What a verb does with a field, in a program that takes no time to compile."""
    return field_and_slope(read_system(system))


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


class Grid(NamedTuple):
    columns: float


def rate_of(settings):
    return settings.rate


def imported_rate():
    import settings_of_a_test

    return settings_of_a_test.rate


def ways_to_read():
    """Functions, each with something that changes what it gives."""
    table, matrix, rates = {"k": [1, 2]}, np.eye(2), pd.DataFrame({"k": [1.0]})
    tank, settings = Tank(), types.SimpleNamespace(rate=1)
    module = sys.modules["settings_of_a_test"] = types.ModuleType("settings")
    module.rate, queue = 1, collections.deque([1.0])
    held = {"array": jnp.ones(2), "function": jnp.sin, "signal": fj.Signal([0], [1])}
    held["spline"], cistern = CubicSpline([0, 1], [0, 1]), Cistern()
    held["grid"] = Grid(1.0)
    other, circle = fj.System(constant, 1.0, 0.5, {"k": 1.0}), [1.0]
    circle.append(circle)

    def level_up():
        globals()["level"] += 1

    def double(holder):
        return lambda: setattr(holder, "rate", 2)

    def hold(**new):
        return lambda: held.update(new)

    return {
        "dict": (lambda: table["k"][1], lambda: table["k"].reverse()),
        "array": (lambda: matrix[0, 1], lambda: matrix.fill(3)),
        "frame": (lambda: rates["k"][0], lambda: rates.update({"k": [2.0]})),
        "deque": (lambda: queue[0], lambda: queue.appendleft(2.0)),
        "method": (tank.field, double(tank)),
        "astuple": (lambda: dataclasses.astuple(tank)[0], double(tank)),
        "vars": (lambda: vars(settings)["rate"], double(settings)),
        "globals": (lambda: globals()["lev" + "el"], level_up),
        "helper": (lambda: rate_of(settings), double(settings)),
        "module": (lambda: module.rate, double(module)),
        "import": (imported_rate, double(module)),
        "default": (lambda k=table: k["k"][-1], lambda: table["k"].append(3)),
        "partial": (functools.partial(constant, 0, 0, 0), level_up),
        "nested": (lambda: sum(level for _ in range(2)), level_up),
        "parent": (cistern.field, double(cistern)),
        "named tuple": (Inflow(0.5), level_up),
        "columns": (lambda: held["grid"].columns, hold(grid=Grid(2.0))),
        "whole dict": (lambda: len(dict(**table)), lambda: table.update(other=1)),
        "Equinox": (Leak(), level_up),
        "JAX array": (lambda: held["array"][0], hold(array=jnp.zeros(2))),
        "function": (lambda: held["function"](1.0), hold(function=jnp.cos)),
        "new object": (
            lambda: held["spline"](0),
            hold(spline=CubicSpline([0, 1], [2, 3])),
        ),
        "system's field": (lambda: other.f(0, 0, 0), level_up),
        "system's args": (lambda: other.args["k"], lambda: other.args.update(k=2.0)),
        "circle": (lambda: circle[0], lambda: circle.insert(0, 2.0)),
        "signal": (lambda: held["signal"](0), hold(signal=fj.Signal([0], [2]))),
    }


@pytest.mark.parametrize("way", ways_to_read())
def test_a_change_is_seen_however_it_is_read(monkeypatch, way):
    set_level(monkeypatch, 1.0)
    read, change = ways_to_read()[way]
    system, before = fj.System(lambda t, y, _: y * read(), 1.0, 0.5), read()
    assert as_compiled(system)[0] == before
    change()
    assert as_compiled(system)[0] == read() != before


SHAPE = Grid(2.0)


def test_a_global_tuple_with_columns_is_no_table():
    assert_allclose(end(fj.System(lambda t, y, _: SHAPE.columns, 0, 1)), 2)


def scaled(y):
    return level * y


@jax.custom_jvp
def with_own_slope(y):
    return y


with_own_slope.defjvp(lambda ys, dys: (ys[0], level * dys[0]))


@pytest.mark.parametrize(
    "inner",
    [
        jax.jit(scaled),
        lambda y: jax.lax.cond(y > 0, scaled, jnp.sin, y),
        with_own_slope,
    ],
    ids=["jit", "cond", "custom_jvp"],
)
def test_a_change_is_seen_where_jax_keeps_an_older_trace(monkeypatch, inner):
    system = fj.System(lambda t, y, _: inner(y), 1.0, 0.5)
    for value in 1.0, 3.0, 1.0:
        set_level(monkeypatch, value)
        assert as_compiled(system)[1] == value


def test_a_change_leaves_the_users_own_programs_compiled(monkeypatch, compilations):
    users, system = jax.jit(lambda x: x + 1), fj.System(constant, 1.0, 0.5)
    for value in 1.0, 3.0:
        set_level(monkeypatch, value)
        as_compiled(system)
        users(1.0)
    assert sum("lambda" in name for name in compilations) == 1


def test_what_is_not_read_costs_no_compilation(monkeypatch, compilations):
    tank, args, calls = Tank(), types.SimpleNamespace(level=1), []
    state = {"k": 1, "runs": []}

    def f(t, y, _):
        calls.append(None)
        return tank.field() * args.level * state["k"] * y

    system = fj.System(f, 1.0, 0.5)
    as_compiled(system)
    compilations.clear()
    for value in range(3):
        set_level(monkeypatch, value)
        tank.result = value
        state["runs"].append(value)
        as_compiled(system)
    assert compilations == []


def decaying_at(rate):
    return fj.System(lambda t, y, _: -rate * y, 1.0, 1.0)


def test_a_field_that_reads_a_dict_and_a_system_is_traced_only_once(monkeypatch):
    rates, chua = {"k": [1.0]}, fj.systems.chua()
    system = fj.System(lambda t, y, _: rates["k"][0] * chua.order[0] * y, 1.0, 0.5)
    read_system(system)
    monkeypatch.setattr(pinning, "trace", None)
    assert as_compiled(system)[0] == 0.98


def test_equal_code_shares_a_program(compilations):
    end(decaying_at(0.25))
    compilations.clear()
    end(decaying_at(0.25))
    assert compilations == []


def test_a_shared_program_is_traced_again_with_the_latest_function(monkeypatch):
    set_level(monkeypatch, 17.0)
    first = fj.System(lambda t, y, _: level * y, 1.0, 0.5)
    second = fj.System(lambda t, y, _: 17.0 * y, 1.0, 0.5)
    assert as_compiled(first)[0] == as_compiled(second)[0] == as_compiled(first)[0]
    set_level(monkeypatch, 2.0)
    # Under another setting JAX traces afresh, as it does after `clear_caches`.
    with jax.default_matmul_precision("highest"):
        assert as_compiled(second)[0] == 17


def test_the_oldest_programs_are_let_go(monkeypatch):
    few = functools.lru_cache(maxsize=2)(programs._program.__wrapped__)
    monkeypatch.setattr(programs, "_program", few)

    def alive():
        gc.collect()
        return len(jax.devices("cpu")[0].client.live_executables())

    counts = []
    for rate in range(1, 7):
        assert as_compiled(decaying_at(rate))[0] == -rate
        counts.append(alive())
    assert counts[-1] <= counts[1]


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
