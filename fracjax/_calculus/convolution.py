"""Causal convolution by FFTs, without their usual spreading of rounding errors.

One FFT of the whole signal gives every output an error in proportion to the largest
sample and the largest weight, wherever those are. Here lags [2B, 4B) meet the signal in
blocks of B samples, for B = 32, 64, …. An output then shares a transform only with
samples B to 5B steps before it, whose weights are alike, so its error is in proportion
to its own terms. The cost is O(n log² n).
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Inexact

from .._jax.platform import full_precision
from .._jax.tracers import any_in_batch

# Time is the last axis. The other axes of the weights broadcast against the signal's.
Sampled = Inexact[Array, "*batch n"]
Weights = Float[Array, "*#batch n"]
# An order or an exponent for each component, with a unit axis for time.
Order = Float[Array, "*#batch 1"]

_NEAR_LAGS = 64

# The FFTs lose a factor e^(0.31 p) on weights that grow as lag^p: 100 at this power.
_LARGEST_FFT_POWER = 15


def convolve(weights: Weights, signal: Sampled) -> Sampled:
    """Return Σₖ weights[k] signal[n − k], for weights that do not grow with k.

    The samples must be finite.
    """
    return _by_blocks(weights, signal, jnp.zeros_like(weights[..., :1]))


def convolve_growing(weights: Weights, signal: Sampled, power: Order) -> Sampled:
    """Return Σₖ weights[k] signal[n − k], for weights that behave like k^power.

    The samples must be finite.
    """
    power = jnp.maximum(lax.stop_gradient(power), 0)
    return lax.cond(
        any_in_batch(jnp.any(power > _LARGEST_FFT_POWER)),
        lambda: _lag_by_lag(weights, signal),
        lambda: _by_blocks(weights, signal, power),
    )


def delayed(signal: Sampled, lag: int) -> Sampled:
    """Return the signal delayed by `lag` samples, with zeros before it."""
    return _padded(signal, lag, 0)[..., : signal.shape[-1]]


def positions(count: int, like: Float[Array, "..."]) -> Weights:
    """Return 0, …, count − 1 along the last axis, with the rank and type of `like`."""
    return jnp.arange(count, dtype=like.dtype).reshape((1,) * (like.ndim - 1) + (-1,))


def _by_blocks(weights: Weights, signal: Sampled, power: Order) -> Sampled:
    """Add up the convolutions with ranges of lags that double in length."""
    length = signal.shape[-1]
    total = _near_lags(weights, signal)
    lag = _NEAR_LAGS
    while lag < length:
        segment, earlier = weights[..., lag : 2 * lag], signal[..., :-lag]
        total += _padded(_far_lags(segment, earlier, lag // 2, power), lag, 0)
        lag *= 2
    return total


def _near_lags(weights: Weights, signal: Sampled) -> Sampled:
    """Convolve with the weights of the first lags, by a Toeplitz matrix."""
    size = min(_NEAR_LAGS, signal.shape[-1])
    lags = np.arange(2 * size) - np.arange(size)[:, None]
    toeplitz = jnp.where((lags >= 0) & (lags < size), lags, size)
    matrix = _padded(weights[..., :size], 0, 1)[..., toeplitz]
    pieces = jnp.einsum(
        "...bi,...io->...bo", _blocks(signal, size), matrix, precision=full_precision()
    )
    return _overlap_add(pieces, size)[..., : signal.shape[-1]]


def _far_lags(weights: Weights, signal: Sampled, size: int, power: Order) -> Sampled:
    """Convolve with the weights of lags [2 size, 4 size), in blocks of `size`."""
    span = 3 * size
    # Dividing both factors by an exponential divides their convolution by it. This one
    # grows as the weights do from lag `size` to 5 `size`, where a block has outputs.
    envelope = jnp.exp(power * math.log(5) * positions(span, power) / (4 * size))
    weights = (weights / envelope[..., : weights.shape[-1]])[..., None, :]
    blocks = _blocks(signal, size) / envelope[..., None, :size]
    real = not jnp.iscomplexobj(signal)
    fft, ifft = (jnp.fft.rfft, jnp.fft.irfft) if real else (jnp.fft.fft, jnp.fft.ifft)
    pieces = ifft(fft(weights, span) * fft(blocks, span)) * envelope[..., None, :]
    return _overlap_add(pieces, size)[..., : signal.shape[-1]]


def _lag_by_lag(weights: Weights, signal: Sampled) -> Sampled:
    """Convolve by the direct sum, in quadratic time."""
    length = signal.shape[-1]
    padded = _padded(signal, length, 0)

    @jax.checkpoint
    def term(lag: Array) -> Sampled:
        past = lax.dynamic_slice_in_dim(padded, length - lag, length, axis=-1)
        reached = lax.broadcasted_iota(lag.dtype, signal.shape, signal.ndim - 1) >= lag
        # A weight that has overflowed must not touch the outputs before its lag.
        return jnp.where(reached, weights[..., lag, None], 0) * past

    start, lags = jnp.zeros_like(signal), jnp.arange(length)
    return lax.scan(lambda total, lag: (total + term(lag), None), start, lags)[0]


def _blocks(signal: Sampled, size: int) -> Inexact[Array, "*batch blocks size"]:
    """Cut the signal into blocks of `size` samples, padding the last with zeros."""
    count = math.ceil(signal.shape[-1] / size)
    padded = _padded(signal, 0, count * size - signal.shape[-1])
    return padded.reshape(*signal.shape[:-1], count, size)


def _overlap_add(pieces: Inexact[Array, "*batch blocks span"], size: int) -> Sampled:
    """Add up pieces that start `size` samples apart."""
    *batch, count, span = pieces.shape
    parts = [
        delayed(pieces[..., at : at + size].reshape(*batch, count * size), at)
        for at in range(0, span, size)
    ]
    return sum(parts[1:], parts[0])


def _padded(signal: Sampled, before: int, after: int) -> Sampled:
    return jnp.pad(signal, [(0, 0)] * (signal.ndim - 1) + [(before, after)])
