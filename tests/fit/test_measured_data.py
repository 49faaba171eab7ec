"""Fits to other people's measurements, from the folder that FRACJAX_DATA names."""

import itertools
import os
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import fracjax as fj

FOLDER = Path(os.environ.get("FRACJAX_DATA", ""))
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        "FRACJAX_DATA" not in os.environ, reason="FRACJAX_DATA is not set"
    ),
]


def far_starts(order, **parameters):
    """Every corner that is 0.2 off in the order and a factor of 3 in the rest."""
    choices = [(value / 3, value * 3) for value in parameters.values()]
    for shift, *values in itertools.product((-0.2, 0.2), *choices):
        yield order + shift, dict(zip(parameters, values, strict=True))


def creep(t, y, args):
    return [1 / args["eta"], 1 / args["G"]]


def total(t, y, args):
    return y.sum()


def test_polystyrene_creep_meets_the_order_that_pyrheo_published():
    data = pd.read_csv(FOLDER / "creep_ps190_data.csv", sep="\t")
    compliance = data["Creep Compliance"]
    for order, args in far_starts(0.422349, G=25856.7, eta=68281.1):
        system = fj.System(creep, [0, 0], [1, order], args)
        fit = fj.fit(
            system, data["Time"], compliance, ["order[1]", *args], total, compliance
        )
        assert fit.converged
        assert fit.estimates["order[1]"] == pytest.approx(0.422349, abs=1e-3)
        assert fit.estimates["G"] == pytest.approx(25856.7, rel=2e-3)
        assert fit.estimates["eta"] == pytest.approx(68281.1, rel=2e-3)
        relative = np.sqrt(np.mean((fit.residuals / compliance) ** 2))
        assert relative == pytest.approx(0.0036, abs=1e-4)


PEOPLE, DEATHS = 10280000 / 875, 1 / 23


def epidemic(t, y, args):
    S, E, I, P, H = y  # noqa: E741
    new = (args["beta"] * (I + 1.56 * H) + 7.65 * P) * S / PEOPLE
    return [
        -new,
        new - 0.25 * E,
        0.145 * E - (1.21 + DEATHS) * I,
        0.00025 * E - (1.21 + DEATHS) * P,
        0.94 * (I + P) - (0.5 + DEATHS) * H,
    ]


def infected(t, y, args):
    return y[2:].sum()


def test_portugals_epidemic_at_its_order_and_at_order_one():
    table = pd.read_csv(FOLDER / "countries-aggregated.csv", index_col="Date")
    confirmed = table[table["Country"] == "Portugal"]["Confirmed"]
    daily = confirmed["2020-03-02":].diff().iloc[1:77].clip(lower=0)
    daily = daily.mask(daily == 1516).ffill()
    for order, args in far_starts(0.7754, beta=2.548):
        system = fj.System(epidemic, [PEOPLE - 5, 0, 4, 1, 0], order, args)
        fit = fj.fit(system, range(76), daily, ["order", "beta"], infected)
        assert fit.converged
        assert fit.estimates["order"] == pytest.approx(0.7754, abs=2e-3)
        assert fit.estimates["beta"] == pytest.approx(2.548, abs=0.01)
        assert fit.rms == pytest.approx(137.5, abs=0.2)
    integer = fit.compare_order_one().integer
    assert integer.estimates["beta"] == pytest.approx(1.639, abs=5e-3)
    assert integer.rms == pytest.approx(264.7, abs=0.5)


def discharge(t, y, args):
    return 3 / args["C"]


def drop(t, y, args):
    return 3 * args["R"] + y


def test_a_supercapacitors_order_crosses_one():
    data = pd.read_csv(FOLDER / "C_A4_DUT1_V1_Maxwell_25F_cut.csv", skiprows=25)
    used = data[(data["time"] - 1840.89).between(0.045, 22.055)]
    drops = data["value"][0] - used["value"]
    for order, args in far_starts(1.106, R=0.0424, C=34.56):
        system = fj.System(discharge, 0, order, args)
        fit = fj.fit(system, used["time"], drops, ["order", *args], drop, t0=1840.89)
        assert fit.converged
        assert fit.estimates["order"] == pytest.approx(1.106, abs=1e-3)
        assert fit.estimates["R"] == pytest.approx(0.0424, abs=1e-4)
        assert fit.estimates["C"] == pytest.approx(34.56, abs=0.03)
        assert fit.rms == pytest.approx(0.0136, abs=1e-4)


def relaxation(t, y, args):
    return args["c"] * (args["rate"](t) - y / args["eta"])


def stress(t, y, args):
    return args["k"] * args["strain"](t) + y


def test_stress_relaxation_under_a_measured_strain():
    ts, stresses, strains = np.loadtxt(FOLDER / "Epi_relax.csv", delimiter=",")[1:].T
    inputs = {
        "strain": fj.Signal(ts, strains),
        "rate": fj.Signal(ts[:-1], jnp.diff(strains) / jnp.diff(ts), "hold"),
    }
    used = (ts > 0.1) & (ts < 75.1)
    expected = {"eta": 27333, "c": 1919.5, "k": 325.6}
    for order, args in far_starts(1 - 0.306, **expected):
        system = fj.System(relaxation, 0, order, args | inputs)
        fit = fj.fit(
            system, ts[used], stresses[used], ["order", *args], stress, t0=-0.45
        )
        assert fit.converged
        assert 1 - fit.estimates["order"] == pytest.approx(0.306, abs=2e-3)
        for name, value in expected.items():
            assert fit.estimates[name] == pytest.approx(value, rel=0.01)
        assert fit.rms == pytest.approx(3.76, abs=0.02)
