"""The three verbs follow changed variables, and share programs between equal code."""

import types

import pytest
from numpy.testing import assert_allclose

import fracjax as fj
from fracjax._jax import pinning

# Only a trace can tell that an attribute has changed.
settings = types.SimpleNamespace(level=1.0)


def growth():
    """A new function each time. It rests at 0, with the rate level − args."""

    def field(t, y, args):
        return y * (settings.level - args - y)

    return fj.System(field, 1, 1, 0)


VERBS = {
    "equilibria": lambda system: fj.equilibria(system)[1],
    "stability": lambda system: fj.stability(system, 0).roots[0],
    "stability_boundary": lambda system: fj.stability_boundary(
        system, 0, "args", (0, 4.1), samples=3
    ),
}


def answers(system):
    return [verb(system) for verb in VERBS.values()]


@pytest.mark.core
def test_changed_variable_is_followed_and_equal_code_is_not_compiled_again(
    monkeypatch, compilations
):
    system = growth()
    assert_allclose(answers(system), 1)
    monkeypatch.setattr(settings, "level", 3.0)
    assert_allclose(answers(system), 3)
    assert compilations
    compilations.clear()
    assert_allclose(answers(growth()), 3)
    assert not compilations


@pytest.mark.parametrize("verb", VERBS)
def test_functions_are_pinned_once(monkeypatch, verb):
    system, calls, pinned = growth(), [], pinning._pinned
    monkeypatch.setattr(pinning, "_pinned", lambda *a: calls.append(a) or pinned(*a))
    VERBS[verb](system)
    assert len(calls) == 1
