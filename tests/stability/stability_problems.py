"""Systems and equilibria that several tests share, and with them their programs."""

import jax.numpy as jnp
import numpy as np

import fracjax as fj

WING = [8.485281, 8.485281, 27]
LOBE = [0.376139, -2.359776]
TUMOUR = [0.132503, 0.668742, 0.079502]


def _linear(t, y, a):
    return a @ y


def _lagging(t, y, lag, args):
    return args["A"] @ y + jnp.einsum("kij,kj->i", args["B"], lag)


def linear(order, a, b=None, delays=None):
    a = np.atleast_2d(a) * 1.0
    if b is None:
        return fj.System(_linear, np.ones(len(a)), order, a)
    args = {"A": a, "B": np.reshape(b, (len(delays), *a.shape)) * 1.0}
    return fj.System(_lagging, np.ones(len(a)), order, args, delays)


def scalar(field, **args):
    return fj.System(lambda t, y, args: field(y, **args), 1, 0.8, args)
