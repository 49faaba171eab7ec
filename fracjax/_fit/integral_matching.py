"""Integral matching: y − y0 against I^α f(data), which needs no run."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._calculus.operators import fractional_integral
from .._equation.delays import varies
from .._equation.orders import form_of
from .._jax.programs import compiled
from .._simulate.problem import Problem
from .nudging import Nudging
from .objective import Point
from .prediction import Model
from .search_space import Vector
from .weights import first_weights

States = Float[Array, "nodes size"]

_NODES_PER_WINDOW = 64


class _Record(NamedTuple):
    """The data of one experiment at even times, and their weight in each window."""

    model: Model
    ts: Float[Array, " nodes"]
    ys: States
    weights: Float[Array, "windows 1 size"]


class IntegralMatching:
    """The residuals in windows of about a cycle, each with an offset of its own.

    The offsets take up the noise that the integral has gathered, and any error in y0.
    """

    def __init__(self, nudging: Nudging):
        self.study = nudging.study
        self.records = [_record(nudging, i) for i in range(len(nudging.nodes))]

    @staticmethod
    def applies(nudging: Nudging) -> bool:
        """Tell whether the data give the whole state, which only the field moves."""
        study = nudging.study
        if min(map(len, nudging.nodes)) < _NODES_PER_WINDOW:
            return False
        return study.observe is None and all(
            oscillation.dense.all()
            and len(oscillation.dense) == system.size
            and not (system.reset or varies(system.delay) or form_of(system.order))
            for oscillation, (system, *_) in zip(
                nudging.oscillations, study.experiments, strict=True
            )
        )

    def __call__(self, thetas: Sequence[Vector], starts: int = 1) -> list[Point]:
        return [self._point(theta) for theta in thetas]

    def _point(self, theta: Vector) -> Point:
        residuals, jacobians = [], []
        pairs = zip(self.records, self.study.unknowns.places, strict=True)
        for record, places in pairs:
            jacobian, values = jax.device_get(_with_jacobian(record, theta[places]))
            residuals.append(values)
            jacobians.append(np.zeros((len(values), len(theta))))
            jacobians[-1][:, places] = jacobian
        values = np.hstack(residuals, dtype=float)
        return Point(theta, values, np.vstack(jacobians)).checked()


def _record(nudging: Nudging, index: int) -> _Record:
    experiment, nodes = nudging.study.experiments[index], nudging.nodes[index]
    per_cycle = nudging.oscillations[index].period / (nodes[1] - nodes[0])
    # Means of neighbouring nodes keep the information, at a fraction of the cost.
    stride = 2 * int(per_cycle / _NODES_PER_WINDOW / 2) + 1
    table = np.pad(
        nudging.at_nodes(index, experiment.ys),
        [(stride // 2, stride // 2), (0, 0)],
        "edge",
    )
    count = len(table) // stride // _NODES_PER_WINDOW * _NODES_PER_WINDOW
    ys = table[: count * stride].reshape(count, stride, -1).mean(1)
    ts = nodes[::stride][:count]
    covered = nudging.covers(index, ts).reshape(-1, _NODES_PER_WINDOW).all(1)
    weights = np.reshape(covered, (-1, 1, 1)) * first_weights(experiment).max(0)
    arrays = jax.device_put((ts, ys, weights))
    return _Record(nudging.study.models[index], *arrays)


@compiled
def _with_jacobian(record: _Record, theta: Vector) -> tuple[Array, Array]:
    residuals = functools.partial(_residuals, record)
    return jax.jacfwd(lambda theta: (residuals(theta),) * 2, has_aux=True)(theta)


def _residuals(
    record: _Record, theta: Float[Array, " free"]
) -> Float[Array, " values"]:
    problem = Problem(record.model.system_at(theta))
    ts, ys = record.ts, record.ys
    order = jnp.broadcast_to(problem.order_at(ts[0]), problem.y0.shape)
    fields = jax.vmap(problem.field)(ts, ys, _lagged(problem, ts, ys))
    misses = fractional_integral(fields, ts[1] - ts[0], order) - ys
    if problem.dy0 is not None:
        misses += (ts - ts[0])[:, None] * jnp.where(order > 1, problem.dy0, 0)[None]
    windows = misses.reshape(-1, _NODES_PER_WINDOW, ys.shape[1])
    return (record.weights * (windows - windows.mean(1, keepdims=True))).ravel()


def _lagged(
    problem: Problem, ts: Float[Array, " nodes"], ys: States
) -> Float[Array, "nodes delays size"] | None:
    """Return the delayed states, from the data or before them from the history."""
    if problem.system.delay is None:
        return None
    earlier = ts[:, None] - problem.delays_at(ts[0], problem.y0).T
    known = jax.vmap(functools.partial(jnp.interp, earlier, ts), 1, -1)(ys)
    past = problem.y0[None, None]
    if problem.history is not None:
        past = jax.vmap(problem.history)(jnp.minimum(earlier, ts[0])[..., None])
    return jnp.where(earlier[..., None] < ts[0], past, known)
