import subprocess
import sys

import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from problems import relaxation

import fracjax as fj


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def sol():
    return fj.solve(fj.systems.chua(), 2, 0.01)


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_time_series(sol):
    _, ax = pyplot.subplots()
    assert sol.plot(ax, lw=3) is ax
    assert (ax.get_xlabel(), legend_of(ax)) == ("t", ["x1", "x2", "x3"])
    assert_array_equal(ax.lines[1].get_data(), [sol.ts, sol.ys[:, 1]])
    assert sol.plot(components="x3").get_ylabel() == "x3"


def test_phase_portraits(sol):
    solid = sol.plot_phase()
    assert solid.get_zlabel() == "x3"
    assert_array_equal(solid.lines[0].get_data_3d(), sol.ys.T)
    flat = sol.plot_phase(components=["x3", 0], transient=1)
    assert (flat.get_xlabel(), flat.get_ylabel()) == ("x3", "x1")
    assert_array_equal(flat.lines[0].get_xdata(), sol.ys[100:, 2])
    assert sol.plot_phase(pyplot.subplots()[1]).get_ylabel() == "x2"


def test_impossible_portraits(sol):
    with pytest.raises(ValueError, match="2 or 3 real components"):
        sol.plot_phase(components=[0])
    with pytest.raises(ValueError, match="projection='3d'"):
        sol.plot_phase(pyplot.subplots()[1], components=[0, 1, 2])


@pytest.mark.slow
def test_labels_come_from_the_structure_of_the_state():
    system = fj.System(lambda t, y, _: y, {"u": [1, 2], "z": 1j}, 0.5)
    ax = fj.solve(system, 1, 0.1).plot()
    assert legend_of(ax) == ["u[0]", "u[1]", "Re z", "Im z"]


def test_names_stay_text():
    names = [r"$\nosuch$ in US$", "_hidden"]
    ax = fj.solve(relaxation(y0=[1, 2]).replace(names=names), 1, 0.1).plot()
    ax.figure.canvas.draw()
    assert legend_of(ax) == names


@pytest.mark.slow
def test_bifurcation_diagram_shows_maxima_rest_and_failure():
    system = fj.systems.hopfield()
    with pytest.warns(fj.SweepWarning):
        diagram = fj.bifurcation(system, {"a": [1, 8, 500]}, 100, 0.05)
    ax = diagram.plot()
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "maxima of x1")
    dots, rests, failures = ax.lines
    assert set(dots.get_xdata()) == {1}
    assert_array_equal(dots.get_ydata(), diagram.maxima[0])
    assert_allclose(rests.get_data(), [[8], [0]], atol=1e-3)
    assert legend_of(ax) == ["no maxima: final value", "failed"]
    assert failures.get_xdata().tolist() == [500]


@pytest.mark.slow
def test_sweep_figures():
    over = {"a1": [9, 10, 8], "order": [0.9, 1]}
    grid = fj.sweep(fj.systems.chua(), over, 1, 0.01)
    ax = grid.plot(component="x2")
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a1", "order")
    assert_array_equal(ax.collections[0].get_array(), grid.values[[2, 0, 1], :, 1].T)
    line = fj.sweep(fj.systems.chua(), {"a1": [9, 10]}, 1, 0.01)
    assert_array_equal(line.plot().lines[2].get_ydata(), line.values[:, 2])


@pytest.mark.slow
def test_exponents_are_drawn_with_their_errors_above_one_abscissa():
    measure = [fj.measures.Lyapunov(), fj.measures.Final()]
    grid = fj.sweep(relaxation(1), {"args": [-1, -2]}, 10, 0.05, measure=measure)
    upper, lower = grid.plot()
    assert (upper.get_xlabel(), lower.get_xlabel()) == ("", "args")
    band, found = upper.collections[0].get_paths()[0].vertices, grid.values[0]
    assert_allclose(band[:, 1].max(), (found.exponents + 2 * found.error).max())


@pytest.mark.slow
def test_import_leaves_matplotlib_and_jax_settings_alone():
    code = (
        "import sys, jax; before = dict(jax.config.values); import fracjax;"
        "print('matplotlib' in sys.modules,"
        "before.items() <= jax.config.values.items())"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).split() == [
        b"False",
        b"True",
    ]
