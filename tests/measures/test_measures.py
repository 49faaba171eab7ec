"""What sweeps measure, alone and together, and the labelled result."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray
from numpy.testing import assert_allclose

import fracjax as fj
from fracjax.measures import (
    AbstractMeasure,
    Accumulator,
    Custom,
    Final,
    Lyapunov,
    Maxima,
    Period,
    Poincare,
    Range,
)


def turning(t, y, args):
    return [-args["ω"] * y[1], args["ω"] * y[0]]


CIRCLE = fj.System(turning, [1, 0], 1, {"ω": 1}, names=["x", "y"])
SPEEDS = np.array([1.0, 2.0])


def upward(t, y, args):
    return y[1] - 0.3 * args["ω"]


def energy(total, t, y, args):
    return {"sum": total["sum"] + args["ω"] * y**2, "steps": total["steps"] + 1}


class Laps(AbstractMeasure):
    """The length of the path, and each member's own period."""

    def accumulator(self, problem, grid):
        def update(total, block):
            path = jnp.concatenate([total[0][None], block.ys])
            steps = jnp.linalg.norm(jnp.diff(path, axis=0), axis=1)
            return path[-1], total[1] + steps.sum(0)

        period = problem.per_member(lambda system, y: 2 * np.pi / system.args["ω"], -1)
        return Accumulator(
            start=lambda y: (y, jnp.zeros(y.shape[-1])),
            update=update,
            finish=lambda total: {"length": total[1], "period": period(total[0])},
        )


class Transposed(AbstractMeasure):
    def accumulator(self, problem, grid):
        return Accumulator(lambda y: y, lambda _, block: block.ys[-1], lambda y: y)


MEASURES = {
    "end": Final(),
    "tops": Maxima("x", keep=4),
    "cut": Poincare(upward, transient=3, keep=8),
    "range": Range(),
    "rate": Lyapunov(2),
    "motion": Period(),
    "own": Custom(energy, {"sum": [0, 0], "steps": 0}, lambda v: v["sum"] / v["steps"]),
    "laps": Laps(),
}


@pytest.fixture(scope="module")
def grid():
    return fj.sweep(CIRCLE, {"ω": SPEEDS}, 40.003, 0.001, measure=MEASURES)


def test_final_and_range(grid):
    ts = np.linspace(0, 40.003, 40_004)[20_002:]
    states = np.stack([f(np.outer(SPEEDS, ts)) for f in (np.cos, np.sin)], -1)
    assert_allclose(grid.values["end"], states[:, -1], atol=1e-4)
    extent = grid.values["range"]
    assert_allclose(extent.mean, states.mean(1), atol=1e-5)
    assert_allclose([-extent.min, extent.max], 1, atol=1e-5)
    assert_allclose(
        grid.values["own"], SPEEDS[:, None] * (states**2).mean(1), atol=1e-5
    )


def test_a_users_measure_is_labelled_drawn_and_printed(grid):
    laps = grid["laps"]
    assert_allclose(laps.values["length"], 40.003 * SPEEDS, rtol=1e-5)
    assert_allclose(laps.to_xarray().value_period, 2 * np.pi / SPEEDS)
    assert_allclose(laps.plot().lines[1].get_ydata(), 2 * np.pi / SPEEDS)
    assert "Laps value_length 40.003 to 80.006" in " ".join(repr(laps).split())


class Tally(NamedTuple):
    total: jax.Array
    count: jax.Array


# Each initial value and update, and the result for y = (1, 2) in four steps.
SHAPES = {
    "tuple": ((0, 0), lambda v, y: (v[0] + y[1], v[1] + 1), (8, 4)),
    "list": ([0, 0], lambda v, y: [v[0] + y[1], v[1] + 1], [8, 4]),
    "list as tuple": ([0, 0], lambda v, y: (v[0] + y[1], v[1] + 1), (8, 4)),
    "named": (
        Tally(0, 0),
        lambda v, y: Tally(v.total + y[1], v.count + 1),
        Tally(8, 4),
    ),
    "vector": ((0, 0), lambda v, y: v + y, np.array([4, 8])),
    "two vectors": (
        ([0, 0], [1, 1]),
        lambda v, y: (v[0] + y, v[1] * y),
        (np.array([4, 8]), np.array([1, 16])),
    ),
    "mixed": ((0, 0j), lambda v, y: (v[0] + 1, v[1] + 1j), (4, 4j)),
    "shifted": ((0, 0), lambda v, y: v[1:] + (v[1] + 1,), (3, 4)),
    "nested": (
        {"a": (0, [0, 0])},
        lambda v, y: {"a": (v["a"][0] + 1, v["a"][1] + y)},
        {"a": (4, np.array([4, 8]))},
    ),
}


@pytest.fixture(scope="module")
def shaped():
    measures = {
        name: Custom(lambda v, t, y, _, step=step: step(v, y), initial)
        for name, (initial, step, _) in SHAPES.items()
    }
    return fj.sweep(
        CIRCLE.replace(y0=[1, 2]), {"ω": [0]}, 8, 1, measure=measures
    ).values


@pytest.mark.parametrize("name", SHAPES)
def test_custom_takes_any_pytree(shaped, name):
    found, expected = shaped[name], SHAPES[name][2]
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for array, value in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
        assert_allclose(array, [value])
        assert np.iscomplexobj(array) == np.iscomplexobj(value)


def test_poincare_section_has_each_members_own_plane(grid):
    section, phases = grid.values["cut"], np.arcsin(0.3 * SPEEDS)
    assert section.count.tolist() == [6, 12]
    assert section.truncated.tolist() == [False, True]
    assert_allclose(
        section.ts[0, :6], phases[0] + 2 * np.pi * np.arange(1, 7), atol=1e-4
    )
    assert np.isnan(section.ts[0, 6:]).all()
    assert_allclose(section.ts[1], phases[1] / 2 + np.pi * np.arange(5, 13), atol=1e-4)
    assert_allclose(section.ys[:, 0], np.c_[np.cos(phases), np.sin(phases)], atol=1e-6)


def test_more_maxima_than_are_kept_shows(grid):
    assert grid.values["tops"].truncated.tolist() == [False, True]
    assert "1 with more events than were kept" in repr(grid["tops"])
    assert "latest 4 points of 1" in grid["tops"].plot().get_title("right")


def test_a_rotation_has_no_growth(grid):
    assert_allclose(grid.values["rate"].exponents, 0, atol=1e-6)


def test_an_unknown_key_lists_the_measures(grid):
    with pytest.raises(KeyError, match="'end', 'tops'"):
        grid["nothing"]


def test_each_measure_has_a_panel(grid):
    labels = [ax.get_ylabel() for ax in grid.plot()]
    assert labels[:4] == [
        "x, y",
        "maxima of x",
        "x on the section",
        "mean x, min x, max x",
    ]
    assert len(labels) == len(MEASURES)


@pytest.mark.slow
def test_every_measure_is_kept_in_a_directory(grid, tmp_path):
    for _ in range(2):
        found = fj.sweep(
            CIRCLE, {"ω": SPEEDS}, 40.003, 0.001, measure=MEASURES, directory=tmp_path
        )
        xarray.testing.assert_allclose(found.to_xarray(), grid.to_xarray())


def saved(result, folder):
    data = result.to_xarray()
    data.to_netcdf(folder / "sweep.nc")
    loaded = xarray.load_dataset(folder / "sweep.nc")
    xarray.testing.assert_equal(loaded, data)
    return loaded


def test_labelled_result_survives_netcdf(grid, tmp_path):
    data = saved(grid, tmp_path).sel({"ω": 2.0})
    assert data.end_final.sel(component="y") == grid.values["end"][1, 1]
    assert data.cut_ys.dims == ("cut_crossing", "component")
    assert data.ok.dtype == bool
    assert data.motion_kind == grid.values["motion"].kind[1]


@pytest.mark.slow
def test_awkward_names_vectors_and_complex_states_survive_netcdf(tmp_path):
    system = fj.System(lambda t, y, a: 1j * a["ok"] * y, [1, 1], 1, {"ok": 1, "a/b": 0})
    over = {"ok": [1, 2], "a/b": [0], "y0": [[1, 2], [3, 4]], "order[1]": [1]}
    measure = {"end": Final(), "top": Maxima(lambda y: y[0].imag, transient=0)}
    grid = fj.sweep(system, over, 1, 0.001, measure=measure)
    data = saved(grid, tmp_path).isel(ok=1, y0=1).squeeze()
    assert_allclose(data.end_final_imag, np.sin(2) * data.y0_values.values, rtol=1e-5)
    assert_allclose(data.top_maxima[0], 3, atol=1e-5)
    assert data.ok_


@pytest.mark.parametrize(
    ("measure", "message"),
    [
        (Range(transient=10), "leaves nothing"),
        (Poincare(lambda t, y, _: y[0] > 0), "return y.2. - 27"),
        (Poincare(lambda y: y[0]), r"section\(t, y, args\)"),
        (Custom(lambda v, t, y, _: v + y, 0), "initial has"),
        (Custom(lambda v, t, y, _: (v[0], v[1], t), (0, 0)), "initial has"),
        (Transposed(), "must return them on the first"),
        ([Final(), jnp.mean], "measures.Custom"),
        ({}, "must be an instance"),
    ],
)
def test_bad_measure(measure, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fj.sweep(CIRCLE, {"ω": SPEEDS}, 10, 0.01, measure=measure)
