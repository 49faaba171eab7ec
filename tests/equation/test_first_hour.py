"""A newcomer's habits from MATLAB, SciPy and Julia either work or are explained."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fracjax as fj
from fracjax._simulate.problem import Problem

FLAT, COLUMN, ROW = [1, 2], [[1], [2]], [[1, 2]]


def tank(t, y, args):
    return [args["rate"] * (y[1] - y[0]), 1]


def filled_in(t, y, args):
    slope = np.zeros(2)
    slope[0] = y[1]
    return slope


def plain(order=0.8):
    return fj.System(tank, [1.0, 2.0], order, {"rate": 2.0})


@pytest.mark.parametrize(
    ("y0", "f"),
    [
        (COLUMN, tank),
        (COLUMN, lambda t, y, a: jnp.array([2 * (y[1, 0] - y[0, 0]), 1])),
        (COLUMN, lambda t, y, a: [[2 * (y[1] - y[0])], [1]]),
        (FLAT, lambda t, y, a: jnp.array([[2 * (y[1] - y[0])], [1]])),
        (ROW, lambda t, y, a: tank(t, y[0], a)),
    ],
)
def test_rows_columns_and_flat_vectors_stand_for_each_other(y0, f):
    system = fj.System(f, y0, 0.8, {"rate": 2})
    assert system.y0.shape == np.shape(y0)
    problem = Problem(system)
    assert problem.field(0.0, problem.y0, None).tolist() == [2, 1]


def test_one_component_may_be_a_number_or_a_list():
    assert fj.System(lambda t, y, a: [-y], 1, 0.8).y0.shape == ()
    assert fj.System(lambda t, y, a: -y[0], [1], 0.8).y0.shape == (1,)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"f": lambda t, y, a: [y[2], -y[1]]}, "index 2 is out.*Count from 0"),
        ({"f": lambda t, y, a: jnp.sin(y) * a[2], "args": [1, 2]}, "Count from 0"),
        ({"f": lambda y, t, a: -y}, "Put the time first"),
        ({"f": lambda u, p, t: -u}, "Put the time first"),
        ({"f": lambda t, y, a: y * np.ones((1, 2)), "y0": COLUMN}, "make y0 flat"),
        ({"f": lambda t, y, a: y.T, "y0": np.ones((2, 3))}, r"shape \(3, 2\)"),
        ({"f": lambda t, y, a: np.array([y[1], y[0]])}, "jnp.array"),
        ({"f": filled_in}, "Return a list of the components"),
        ({"f": lambda t, y, a: [y(1), y(2)]}, r"y has shape \(2,\)"),
        ({"f": lambda t, y, a: a.rate * y}, r"dict with the keys \['rate'\]"),
        ({"args": {"k": 2}}, r"dict with the keys \['k'\]"),
        ({"args": None}, "args is None"),
    ],
)
def test_mistakes_in_the_field_are_explained(fields, message):
    with pytest.raises(Exception, match=message):
        fj.System(**{"f": tank, "y0": FLAT, "order": 1, "args": {"rate": 2}} | fields)


@pytest.mark.parametrize(
    "f",
    [
        lambda t, y, table: y.at[0].set(table[0]),
        lambda t, y, table: table[(10 * y).astype(int)],
        lambda t, y, table: table[(10 * y).astype(int) - 1],
    ],
)
def test_sound_indexing_is_not_refused(f):
    assert fj.System(f, [0.1, 0.2], 0.8, np.ones(3)).size == 2


@pytest.mark.slow
@pytest.mark.parametrize("bits", [32, 64])
def test_integer_arrays_in_args_are_numbers_unless_they_are_indices(bits):
    def f(t, y, args):
        first, second = args["sizes"]
        return first * second / 1e20 * args["shares"][args["which"]]

    args = {"sizes": np.array([2, 3]) * 10**10, "shares": np.arange(3)}
    with jax.enable_x64(bits == 64):
        system = fj.System(f, [0, 0], 1, args | {"which": np.array([2, 1])})
        swept = fj.sweep(system, {"sizes[0]": [2e10, 1e10]}, 1, 0.5)
        assert_allclose(swept.values, [[12, 6], [6, 3]], rtol=1e-5)
        assert_allclose(system.f(0, system.y0, system.args), [12, 6], rtol=1e-5)


@pytest.mark.slow
def test_exponents_and_unused_integers_stay_whole():
    args = {"powers": np.arange(3), "which": np.array([1])}
    system = fj.System(lambda t, y, a: (y ** a["powers"]).sum() - 1, 0, 1, args)
    assert_allclose(fj.stability(system, 0).roots, [1])
    other = system.replace(f=lambda t, y, a: a["powers"][a["which"]])
    assert other.f(0, other.y0, other.args) == 1


def test_a_labelled_series_is_a_dict_of_args():
    assert fj.System(tank, FLAT, 0.8, pd.Series({"rate": 5})).args == {"rate": 5}


@pytest.mark.slow
def test_a_span_in_place_of_the_step_is_pointed_out():
    with pytest.warns(UserWarning, match=r"solve\(system, t1, dt\)") as caught:
        assert len(fj.solve(plain(), 0.01, 10).ts) == 2
    assert caught[0].filename == __file__


def test_columns_that_differ_only_in_case_are_not_taken_in_the_wrong_order():
    frame = pd.DataFrame({"b": [1.0, 2.0], "a": [3.0, 4.0]})
    with pytest.raises(ValueError, match="Give the columns those names"):
        fj.fit(plain().replace(names=["A", "B"]), [1, 2], frame)


@pytest.mark.slow
def test_a_fit_that_misses_late_data_asks_for_t0():
    outbreak, days = fj.systems.sir(), np.arange(101)
    infected = fj.solve(outbreak, 100, 0.1, ts=days).ys[:, 1]
    with pytest.warns(fj.FitWarning, match="t0=2020"):
        assert not fj.fit(outbreak, 2020 + days, {"I": infected}, starts=1).converged


def careless():
    """Integers, a column and a list, as they come."""
    return fj.System(tank, COLUMN, 1, {"rate": 2})


@pytest.mark.slow
def test_a_careless_system_in_float32_passes_through_every_verb():
    # At order 1 the second component is 2 + t, and the first trails it.
    ts = np.arange(6)
    ys = np.stack([1.5 + ts - np.exp(-2 * ts) / 2, 2 + ts], 1)
    with jax.enable_x64(False):
        assert_allclose(fj.solve(careless(), 5, ts=ts).ys[..., 0], ys, rtol=1e-4)
        grid = fj.sweep(careless(), {"rate": [2, 4]}, 5, 0.01)
        assert_allclose(grid.values[:, 0, 0], [6.5, 6.75], rtol=1e-4)
        exponents = fj.lyapunov(careless(), 50, 0.01, k=2).exponents
        assert_allclose(exponents, [0, -2], atol=1e-2)
        fit = fj.fit(careless().replace(rate=1), ts, ys, free=["rate"], progress=False)
        assert_allclose(fit.estimates["rate"], 2, rtol=1e-2)


@pytest.mark.slow
def test_a_step_far_too_large_is_named_by_every_verb():
    ts = np.arange(0, 100, 10)
    with jax.enable_x64(False):
        for verb in (
            lambda: fj.solve(careless(), 1000, 5),
            lambda: fj.lyapunov(careless(), 25_000, 5, k=2),
            lambda: fj.fit(careless(), ts, np.ones((10, 2)), "rate", dt=5, starts=1),
        ):
            with pytest.raises(fj.SolveError, match="smaller step"):
                verb()
        with pytest.warns(fj.SweepWarning, match="smaller step"):
            assert not fj.sweep(careless(), {"rate": [2, 4]}, 2500, 5).ok.any()
