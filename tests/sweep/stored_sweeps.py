"""The calls with which fracjax 0.1.0 wrote the directories in sweep_format_1_kinds."""

import jax.numpy as jnp
import numpy as np

import fracjax as fj
from fracjax.measures import Custom, Maxima, Poincare

LEVELS = dict.fromkeys(
    ["delay", "history", "jump", "when", "order", "region", "measure"], 0.5
)
TERMS = fj.multi_term(lambda t, y, a: -y, [0.9, 0.4], [1, 1], [1.0])
# Its functions stay the same objects, and read `LEVELS` when they are traced.
WITH_FUNCTIONS = fj.System(
    lambda t, y, lag, _: jnp.sin(5 * t) - lag,
    y0=1,
    order=fj.VariableOrder(lambda t: 0.9 - LEVELS["order"] * t / 20, "integral"),
    delay=lambda t: LEVELS["delay"] + t / 10,
    history=lambda t: jnp.cos(LEVELS["history"] * t),
    reset=fj.Reset(
        lambda t, y, _: LEVELS["jump"] + y, when=lambda t, y, _: LEVELS["when"] - y
    ),
    region=lambda t, y, _: y < 200 * LEVELS["region"],
)


def moments(value, t, y, args):
    return {"sums": value["sums"] + jnp.stack([y, y**2]), "steps": value["steps"] + 1}


def multi_term(directory):
    over = {
        "order[0]": [0.9, 0.7],
        "order[1]": [0.2, 0.3, 0.4],
        "coefficients[0]": [1, 2],
    }
    return fj.sweep(TERMS, over, 1, 0.01, directory=directory)


def functions(directory):
    measure = {
        "tops": Maxima(lambda y: LEVELS["measure"] * y, transient=1, keep=4),
        "cut": Poincare(lambda t, y, _: jnp.sin(7 * t), keep=4),
        "moments": Custom(moments, {"sums": (0, 0), "steps": 0}),
    }
    over = {"y0": np.linspace(1, 2, 12)}
    return fj.sweep(WITH_FUNCTIONS, over, 4, 0.05, measure=measure, directory=directory)
