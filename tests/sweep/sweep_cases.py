"""Sweeps that several files share, and with them their compiled programs."""

import numpy as np
from problems import relaxation

import fracjax as fj

ORDERS = [0.6, np.nextafter(1, 2)]  # As the end of an `arange` may be.


def relax(rates, t1=1, y0=1.0, **options):
    """D^order y = rate · y for each rate and each of `ORDERS`, in 10,000 steps."""
    over = {"args": rates, "order": ORDERS}
    return fj.sweep(relaxation(y0=y0), over, t1, t1 / 10_000, **options)


def long_sweep(**options):
    """A run with enough steps to report its progress as it goes."""
    return fj.sweep(relaxation(), {"order": [0.5]}, 100, 1e-3, **options)
