"""The Mittag-Leffler function in mpmath, and points at which to compare with it."""

import math

import mpmath as mp
import numpy as np

DIGITS = 45


def reference(z, alpha, beta):
    """E(α, β; z), by the power series or, far out, the asymptotic series."""
    with mp.workdps(DIGITS + 20):
        z, alpha, beta = mp.mpmathify(z), mp.mpf(alpha), mp.mpf(beta)
        radius = abs(z) ** (1 / alpha)
        if radius > 140 + 3 * abs(beta):
            return _exponential_part(z, alpha, beta) + _algebraic_part(z, alpha, beta)
    # The terms reach e^radius, and the sum may be as small as e^−radius. mpmath
    # prepares its gamma function anew for each precision, hence the coarse steps.
    with mp.workdps(DIGITS + 40 * math.ceil(radius / 40)):
        return _power_series(z, alpha, beta, radius)


def partial(index, *args):
    """The derivative in one argument, by a central difference."""
    with mp.workdps(DIGITS + 20):
        args = [mp.mpmathify(x) for x in args]
        step = mp.mpf(10) ** -15 * (max(abs(args[0]), 1) if index == 0 else 1)
        above, below = (
            reference(*args[:index], args[index] + h, *args[index + 1 :])
            for h in (step, -step)
        )
        return (above - below) / (2 * step)


def condition(z, alpha, beta):
    """|z E′/E|: by how much the function magnifies a relative error in z."""
    with mp.workdps(DIGITS + 20):
        lower, value = reference(z, alpha, mp.mpf(beta) - 1), reference(z, alpha, beta)
        return float(abs((lower / value - (mp.mpf(beta) - 1)) / alpha))


def random_point(rng, smallest_alpha=0.05):
    """(z, α, β), drawn mostly from where some method is weak."""

    def near(x):
        return x + rng.choice([-1, 0, 1]) * 10 ** rng.uniform(-14, -0.7)

    def log_uniform(low, high):
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    usual, any_alpha = rng.uniform(0.1, 2.5), log_uniform(smallest_alpha, 50)
    alpha = rng.choice([usual, usual, any_alpha, any_alpha, near(1), near(2)])
    whole = near(rng.integers(-4, 5))
    wide = rng.choice([rng.uniform(-20, 0), log_uniform(3, 100), rng.integers(-20, 0)])
    beta = rng.choice([1, alpha, whole, rng.uniform(-2, 4), wide])
    radius = rng.choice([log_uniform(0.05, 100), log_uniform(1, 3000)])
    size = rng.choice([radius**alpha, radius**alpha, log_uniform(1e-3, 1e12)])
    turn = rng.choice([0, 1, 1, rng.uniform(-1, 1), near(alpha), near(alpha / 2)])
    direction = {0: 1, 1: -1}.get(turn, np.exp(1j * np.pi * turn))
    return complex(size * direction), float(alpha), float(beta)


def _power_series(z, alpha, beta, radius):
    total, largest, power, k = 0, 0, mp.mpf(1), 0
    while True:
        x = alpha * k + beta
        term = power * mp.rgamma(x)
        total, largest = total + term, max(largest, abs(term))
        falling = x > radius + 1 or (abs(z) < 1 and term != 0 and k > 30)
        if falling and abs(term) <= mp.eps * largest:
            return total
        power, k = power * z, k + 1


def _exponential_part(z, alpha, beta):
    total = 0
    for k in range(-int(alpha) - 1, int(alpha) + 2):
        turn = (mp.arg(z) / mp.pi + 2 * k) / alpha
        log_s = mp.log(abs(z)) / alpha + 1j * mp.pi * turn
        s = abs(z) ** (1 / alpha) * mp.expjpi(turn)
        if -1 < turn <= 1 and s.real > -1e4:
            total += mp.exp(s + (1 - beta) * log_s) / alpha if s.real < 1e4 else mp.inf
    return total


def _algebraic_part(z, alpha, beta):
    total, first, k = 0, None, 1
    while True:
        x = beta - alpha * k
        total -= z**-k * mp.rgamma(x)
        # A bound on the term that does not vanish with it.
        bound = abs(z) ** -k * (mp.rgamma(x) if x > 0.5 else mp.gamma(1 - x))
        first = first or bound
        if bound < first * 10.0**-DIGITS or -x > abs(z) ** (1 / alpha):
            return total
        k += 1
