"""Combinations that are refused name themselves, and a solver that can do them."""

import jax.numpy as jnp
import numpy as np
import pytest
from problems import delayed, relaxation

import fracjax as fj

DERIVATIVE = relaxation(fj.VariableOrder(jnp.cos))
INTEGRAL = relaxation(fj.VariableOrder(jnp.cos, "integral"))
SPIKING = fj.systems.izhikevich()


@pytest.mark.parametrize(
    ("system", "asked", "message"),
    [
        (delayed(), {}, r"Collocation cannot take a delay.*dt=.*PECE\(\)"),
        (SPIKING, {}, r"Collocation cannot take a reset.*dt=.*PECE\(\)"),
        (DERIVATIVE, {}, r"Collocation cannot take a VariableOrder.*L1\(\)"),
        (INTEGRAL, {"solver": fj.Collocation()}, r"VariableOrder.*PECE\(\)"),
        (relaxation(), {"horizon": 2}, "cannot take a horizon"),
        (relaxation(), {"save_every": 2}, "cannot take save_every"),
        (relaxation(), {"solver": fj.Trapezoid()}, "dt is missing, and Trapezoid"),
        (relaxation(), {"dt": 0.1, "solver": fj.Collocation()}, "Leave dt out"),
        (
            DERIVATIVE,
            {"dt": 0.1, "solver": fj.PECE()},
            r"PECE cannot.*'derivative'.*L1\(",
        ),
        (INTEGRAL, {"dt": 0.1, "solver": fj.L1()}, r"L1 cannot.*'integral'.*PECE\("),
        (
            INTEGRAL,
            {"dt": 0.1, "solver": fj.GrunwaldLetnikov()},
            r"Letnikov cannot.*PECE",
        ),
        (relaxation(y0=np.ones(10**6)), {"ts": [1]}, r"Jacobians of Collocation.*PECE"),
    ],
)
def test_refusals(system, asked, message):
    with pytest.raises(ValueError, match=message):
        fj.solve(system, 1, **asked)


def test_a_sweep_needs_a_step():
    with pytest.raises(ValueError, match=r"cannot take a sweep.*dt=.*Trapezoid\(\)"):
        fj.sweep(relaxation(), {"order": [0.5]}, 1)
