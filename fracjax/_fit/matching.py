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
from .._equation.system import System
from .._jax.programs import compiled
from .._simulate.problem import Problem
from .box import Vector
from .nudging import Nudging
from .objective import Point, checked
from .unknowns import Values, unpack
from .weights import first_weights

States = Float[Array, "nodes size"]

_NODES_PER_WINDOW = 64


class _Record(NamedTuple):
    system: System
    like: Values
    ts: Float[Array, " nodes"]
    ys: States
    weights: Float[Array, "windows 1 size"]


class Matching:
    """The residuals in windows of about a cycle, each with an offset of its own.

    The offsets take up the noise that the integral has gathered, and any error in y0.
    """

    def __init__(self, nudging: Nudging):
        self.study = nudging.study
        self.records = [_record(nudging, i) for i in range(len(nudging.nodes))]

    @staticmethod
    def applies(nudging: Nudging) -> bool:
        """Whether the data give the whole state, which only the field moves."""
        study = nudging.study
        return study.observe is None and all(
            rhythm.dense.all()
            and len(rhythm.dense) == system.size
            and not (system.reset or varies(system.delay) or form_of(system.order))
            for rhythm, (system, *_) in zip(
                nudging.rhythms, study.experiments, strict=True
            )
        )

    def __call__(self, thetas: Sequence[Vector], starts: int = 1) -> list[Point]:
        return [self._point(theta) for theta in thetas]

    def _point(self, theta: Vector) -> Point:
        residuals, slopes = [], []
        for record, places in zip(
            self.records, self.study.unknowns.places, strict=True
        ):
            own_slopes, values = jax.device_get(
                _linearised(record, jnp.asarray(theta[places]))
            )
            residuals.append(values)
            slopes.append(np.zeros((len(values), len(theta))))
            slopes[-1][:, places] = own_slopes
        return checked(
            Point(theta, np.hstack(residuals, dtype=float), np.vstack(slopes))
        )


def _record(nudging: Nudging, index: int) -> _Record:
    experiment, nodes = nudging.study.experiments[index], nudging.nodes[index]
    per_cycle = nudging.rhythms[index].period / (nodes[1] - nodes[0])
    # Means of neighbouring nodes keep the information, at a fraction of the cost.
    stride = 2 * int(per_cycle / _NODES_PER_WINDOW / 2) + 1
    table = np.pad(
        nudging.table(index, experiment.ys),
        [(stride // 2, stride // 2), (0, 0)],
        "edge",
    )
    count = len(table) // stride // _NODES_PER_WINDOW * _NODES_PER_WINDOW
    ys = table[: count * stride].reshape(count, stride, -1).mean(1)
    ts = nodes[::stride][:count]
    covered = nudging.covers(index, ts).reshape(-1, _NODES_PER_WINDOW).all(1)
    weights = np.reshape(covered, (-1, 1, 1)) * first_weights(experiment).max(0)
    arrays = jax.device_put((ts, ys, weights))
    return _Record(experiment.system, nudging.study.unknowns.like, *arrays)


@compiled
def _linearised(record: _Record, theta: Float[Array, " own"]) -> tuple[Array, Array]:
    residuals = functools.partial(_residuals, record)
    return jax.jacfwd(lambda theta: (residuals(theta),) * 2, has_aux=True)(theta)


def _residuals(record: _Record, theta: Float[Array, " own"]) -> Float[Array, " values"]:
    problem = Problem(record.system.replace(**unpack(record.like, theta)))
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
    if problem.system.delay is None:
        return None
    earlier = ts[:, None] - problem.delays_at(ts[0], problem.y0).T
    known = jax.vmap(functools.partial(jnp.interp, earlier, ts), 1, -1)(ys)
    past = problem.y0[None, None]
    if problem.history is not None:
        past = jax.vmap(problem.history)(jnp.minimum(earlier, ts[0])[..., None])
    return jnp.where(earlier[..., None] < ts[0], past, known)
