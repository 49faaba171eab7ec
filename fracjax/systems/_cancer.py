"""The cancer model of the observer paper."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool

from .._equation.orders import VariableOrder
from .._equation.system import System
from ._types import Scalar, Triple


def cancer(*, uncertainty: Any = None, **changes: Any) -> System:
    """Tumour, healthy and immune cells, with orders (0.97, 0.95, 0.97): a limit cycle.

        D^q₁ y₁ = y₁(1 − y₁) − k₁y₁y₂ − k₂y₁y₃
        D^q₂ y₂ = k₃y₂(1 − y₂) − k₄y₁y₂
        D^q₃ y₃ = k₅y₁y₃ / (k₆ + y₁) − k₇y₁y₃ − k₈y₃

    From eq. (1) and Table 1 of "Utilizing Fractional Artificial Neural Networks for
    Modeling Cancer Cell Behavior", which gives no start; ours is (0.1, 0.1, 0.1).
    The states are densities, so a run in which one turns negative has failed.

    Args:
        uncertainty: d, for the paper's uncertain orders q + d sin 10t, in derivative
            form. Both are then entries of `args`: `uncertainty` and `q`.
        changes: `k1` to `k8`, or any field.
    """
    rates = (1.0, 2.5, 0.6, 1.5, 4.5, 1.0, 0.2, 0.5)
    system = System(
        _populations,
        y0=[0.1, 0.1, 0.1],
        order=[0.97, 0.95, 0.97],
        args={f"k{i}": rate for i, rate in enumerate(rates, start=1)},
        region=_not_negative,
        names=("tumour", "healthy", "immune"),
    ).replace(**changes)
    if uncertainty is None:
        return system
    args = system.args | {"q": system.order, "uncertainty": uncertainty}
    return system.replace(order=VariableOrder(_uncertain_orders), args=args)


def _uncertain_orders(t: Scalar, args: dict[str, Any]) -> Triple:
    return args["q"] + args["uncertainty"] * jnp.sin(10 * t)


def _populations(t: Scalar, y: Triple, k: dict[str, Any]) -> Triple:
    tumour, healthy, immune = y
    recruitment = k["k5"] * tumour / (k["k6"] + tumour)
    return jnp.stack(
        [
            tumour * (1 - tumour - k["k1"] * healthy - k["k2"] * immune),
            healthy * (k["k3"] * (1 - healthy) - k["k4"] * tumour),
            immune * (recruitment - k["k7"] * tumour - k["k8"]),
        ]
    )


def _not_negative(t: Scalar, y: Triple, k: Any) -> Bool[Array, "3"]:
    return y >= 0
