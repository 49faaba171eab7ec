"""Offline training: the scales that come first, and the two optimisers."""

import dataclasses
import functools
from typing import Protocol

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from ..._equation.curve import curve_through
from .._train import train
from .._training import Training, hand_over
from .gain import Feedback
from .measurements import Records
from .network import Network

_POLISH = optax.lbfgs(memory_size=100)
_PRIOR = 5.0  # One over the variance expected of a weight.


class Observer(Protocol):
    """What training asks of a `NARXObserver`."""

    @property
    def network(self) -> Network: ...

    def loss(self, batch: Records) -> Float[Array, ""]: ...


@jax.jit
def standardised(
    network: Network,
    feedback: Feedback,
    data: Records,
    estimates: Float[Array, "runs samples size"],
) -> Network:
    """Scale an untrained network by what its `estimates` show. Others stay as is."""
    measured = jnp.array(feedback.measured)
    bridges = jax.vmap(lambda ts, ys: jax.vmap(curve_through(ts, ys))(ts))
    ys = jnp.where(jnp.isnan(data.ys), bridges(data.ts, data.ys), data.ys)
    ys, estimates = jnp.concatenate(ys), jnp.concatenate(estimates)
    states = estimates.at[:, measured].set(ys)
    # The gain has been standing in for the part of g that is missing.
    missing = (ys - estimates[:, measured]) @ feedback.gain.T
    spread = _spread(states)
    pace = _spread(missing / spread[None])
    centre, scale = states.mean(0), pace * spread
    fitted = eqx.tree_at(
        lambda n: (n.centre, n.spread, n.scale, n.bias),
        network,
        (centre, spread, scale, missing.mean(0) / scale),
    )
    choose = functools.partial(jnp.where, network.is_untrained)
    return jax.tree.map(choose, fitted, network)


def train_in_stages(
    observer: Observer,
    data: Records,
    forecasts: bool,
    epochs: int,
    polish: int,
    progress: bool,
) -> Training:
    """Muon finds the valley, and L-BFGS the last digits, which a forecast needs."""
    tracked, run = without_horizon(data), functools.partial(train, progress=progress)
    polished = functools.partial(run, loss=_regularised, optimiser=_POLISH)
    stages = [
        functools.partial(run, data=tracked, optimiser=_muon(epochs), epochs=epochs),
        functools.partial(polished, data=tracked, epochs=polish),
    ]
    if forecasts:  # Last, as only a good model forecasts well enough to be scored.
        stages.append(functools.partial(polished, data=data, epochs=-(-polish // 2)))
    done = []
    try:
        for stage in stages:
            done.append(stage(observer))
            observer = done[-1].model
    except (KeyboardInterrupt, Exception) as stop:
        if done and hasattr(stop, "training"):
            vars(stop)["training"] = _joined([*done, vars(stop)["training"]])
        elif done:  # It came between two stages.
            hand_over(stop, _joined(done))
        raise
    return _joined(done)


def _regularised(observer: Observer, batch: Records) -> Float[Array, ""]:
    """The loss with a penalty on the weights, without which L-BFGS fits the noise.

    A Gaussian prior asks for a penalty in proportion to the noise's variance, and the
    loss stands in for that. So clean data are still fitted to the last digits.
    """
    weights = observer.network.hidden, observer.network.weight
    squares = optax.tree.norm(weights, squared=True)
    return observer.loss(batch) * (1 + _PRIOR * squares / jnp.sum(~jnp.isnan(batch.ys)))


def without_horizon(data: Records) -> Records:
    """The same records, to be tracked to their end."""
    return dataclasses.replace(data, horizon=jnp.zeros_like(data.horizon))


def _joined(stages: list[Training]) -> Training:
    losses = jnp.concatenate([stage.losses for stage in stages])
    finished = jnp.stack([stage.epochs for stage in stages]).sum()
    ok = jnp.stack([stage.ok for stage in stages]).all()
    return Training(stages[-1].model, losses, None, finished, ok)


def _muon(epochs: int) -> optax.GradientTransformation:
    schedule = optax.cosine_decay_schedule(0.02, epochs, alpha=1e-3)
    # Small weights keep ĝ smooth. The usual eps would swamp the late gradients.
    return optax.contrib.muon(schedule, eps=1e-16, weight_decay=0.2)


def _spread(rows: Float[Array, "samples size"]) -> Float[Array, " size"]:
    """Each column's standard deviation. One that never moves gets the largest, or 1."""
    spread = rows.std(0)
    moves = spread > 1e3 * jnp.finfo(rows.dtype).eps * abs(rows).max(0)
    return jnp.where(moves, spread, jnp.where(moves.any(), spread.max(), 1))
