"""Other programs: pycaputo, and direct sums in Numba for Chua's circuit."""

import functools
import math
from collections.abc import Callable, Iterable

import numba
import numpy as np
from numpy.typing import ArrayLike
from pycaputo.controller import make_fixed_controller
from pycaputo.derivatives import CaputoDerivative
from pycaputo.events import StepCompleted
from pycaputo.fode import caputo
from pycaputo.stepping import evolve

START = np.array([1.2, -0.1, -0.9])
ORDERS = np.array([0.98, 0.98, 0.94])


def circuit(x1: float, x2: float, x3: float) -> tuple[float, float, float]:
    diode = -0.7872 * x1 + (0.7872 - 1.1726) * min(max(x1, -1.0), 1.0)
    return 10.725 * (x2 - x1 - diode), x1 - x2 + x3, -10.593 * x2 - 0.268 * x3


compiled_circuit = numba.njit(circuit)


@numba.njit(fastmath=True)
def direct_sums(dt: float, steps: int) -> np.ndarray:
    """The O(N²) sums, made as fast as we can: contiguous, and free to vectorise."""
    ys, fs = np.empty((steps + 1, 3)), np.empty((3, steps + 1))
    rectangle, trapezoid, first = np.empty((3, 3, steps))
    for i, a in enumerate(ORDERS):
        k = np.arange(steps + 2.0)
        low = k**a
        high = low * k
        rectangle[i] = (low[1:-1] - low[:-2])[::-1]
        trapezoid[i] = (high[2:] - 2 * high[1:-1] + high[:-2])[::-1]
        first[i] = high[:-2] - (k[:-2] - a) * low[1:-1]
    predictor = np.array([dt**a / math.gamma(a + 1) for a in ORDERS])
    corrector = predictor / (ORDERS + 1)

    ys[0] = START
    fs[:, 0] = compiled_circuit(START[0], START[1], START[2])
    guess, past = np.empty(3), np.empty(3)
    for n in range(1, steps + 1):
        for i in range(3):
            f, b, a = fs[i, :n], rectangle[i, steps - n :], trapezoid[i, steps - n :]
            held, joined = 0.0, (first[i, n - 1] - a[0]) * f[0]
            for j in range(n):
                held += b[j] * f[j]
                joined += a[j] * f[j]
            guess[i], past[i] = START[i] + predictor[i] * held, joined
        slope = compiled_circuit(guess[0], guess[1], guess[2])
        for i in range(3):
            ys[n, i] = START[i] + corrector[i] * (past[i] + slope[i])
        fs[:, n] = compiled_circuit(ys[n, 0], ys[n, 1], ys[n, 2])
    return ys


def source(t: float, y: np.ndarray) -> np.ndarray:
    return np.array(circuit(*y))


def pycaputo_pece(dt: float, steps: int) -> np.ndarray:
    method = functools.partial(caputo.PECE, corrector_iterations=1)
    return pycaputo_solve(method, source, START, ORDERS, dt, steps)


def pycaputo_solve(
    method: Callable,
    source: Callable,
    y0: ArrayLike,
    orders: Iterable[float],
    dt: float,
    steps: int,
) -> np.ndarray:
    """The states that one of pycaputo's methods finds with a fixed step."""
    stepper = method(
        ds=tuple(map(CaputoDerivative, orders)),
        control=make_fixed_controller(dt, tstart=0.0, nsteps=steps),
        source=source,
        y0=(np.array(y0, float),),
    )
    # Without dtinit it chooses its own first step, which shifts the grid.
    events = evolve(stepper, dtinit=dt)
    return np.array([event.y for event in events if isinstance(event, StepCompleted)])
