"""What sweeps measure, alone and together, and the labelled result."""

import jax.numpy as jnp
import numpy as np
import pytest
import xarray
from numpy.testing import assert_allclose
from problems import relaxation

import fracjax as fj
from fracjax.measures import Custom, Final, Lyapunov, Maxima, Period, Poincare, Range


def turning(t, y, args):
    return [-args["ω"] * y[1], args["ω"] * y[0]]


CIRCLE = fj.System(turning, [1, 0], 1, {"ω": 1}, names=["x", "y"])
SPEEDS = np.array([1.0, 2.0])


def upward(t, y, args):
    return y[1] - 0.3 * args["ω"]


def energy(total, t, y, args):
    return {"sum": total["sum"] + args["ω"] * y**2, "steps": total["steps"] + 1}


MEASURES = {
    "end": Final(),
    "tops": Maxima("x", keep=4),
    "cut": Poincare(upward, transient=3, keep=8),
    "range": Range(),
    "rate": Lyapunov(2),
    "motion": Period(),
    "own": Custom(energy, {"sum": [0, 0], "steps": 0}, lambda v: v["sum"] / v["steps"]),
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


def test_a_measure_is_the_same_alone_and_among_others(grid):
    assert_allclose(grid.values["rate"].exponents, 0, atol=1e-6)
    alone = fj.sweep(CIRCLE, {"ω": SPEEDS}, 40.003, 0.001, measure=[Range()])
    assert_allclose(alone[0].values.mean, grid["range"].values.mean, atol=1e-12)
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
    def run(measures):
        return fj.sweep(
            CIRCLE, {"ω": SPEEDS}, 40.003, 0.001, measure=measures, directory=tmp_path
        )

    run(MEASURES)
    xarray.testing.assert_allclose(run(MEASURES).to_xarray(), grid.to_xarray())
    with pytest.raises(ValueError, match="measure computed other values"):
        run(MEASURES | {"cut": Poincare(lambda t, y, _: y[1], transient=3, keep=8)})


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


def test_awkward_names_vectors_and_complex_states_survive_netcdf(tmp_path):
    system = fj.System(lambda t, y, a: 1j * a["ok"] * y, [1, 1], 1, {"ok": 1, "a/b": 0})
    over = {"ok": [1, 2], "a/b": [0], "y0": [[1, 2], [3, 4]], "order[1]": [1]}
    data = saved(fj.sweep(system, over, 1, 0.001), tmp_path).isel(ok=1, y0=1).squeeze()
    assert_allclose(data.final_imag, np.sin(2) * data.y0_values.values, rtol=1e-5)
    assert data.ok_


def test_members_that_diverge_show_as_failed_and_never_as_chaos():
    over = {"args": [-1, 5], "order": [0.6, 0.9]}
    with pytest.warns(fj.SweepWarning):
        grid = fj.sweep(relaxation(), over, 500, 0.05, measure=[Period(), Lyapunov()])
    assert grid.values[0].kind.tolist() == [["rest", "rest"], ["failed", "failed"]]
    assert np.isnan(grid.values[1].exponents[1]).all()
    keys = [
        [text.get_text() for text in ax.get_legend().get_texts()] for ax in grid.plot()
    ]
    assert keys == [["rest", "failed"], ["failed"]]


@pytest.mark.parametrize(
    ("measure", "message"),
    [
        (Range(transient=10), "leaves nothing"),
        (Poincare(lambda t, y, _: y[0] > 0), "return y.2. - 27"),
        (Poincare(lambda y: y[0]), r"section\(t, y, args\)"),
        (Custom(lambda v, t, y, _: v + y, 0), "initial has"),
        ([Final(), jnp.mean], "measures.Custom"),
        ({}, "must be an instance"),
    ],
)
def test_bad_measure(measure, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fj.sweep(CIRCLE, {"ω": SPEEDS}, 10, 0.01, measure=measure)
