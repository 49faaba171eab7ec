"""What the survey times: each verb and solver, on systems that nothing was tuned to."""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

import fracjax as fj

DT, STEPS = 0.005, 10_000


class Case(NamedTuple):
    """`work` is the count that the time is divided by: steps × components × members."""

    name: str
    run: Callable[[], object]
    work: int


def ring(t: jax.Array, x: jax.Array, args: dict) -> jax.Array:
    """Lorenz-96, which takes any number of components."""
    return (jnp.roll(x, -1) - jnp.roll(x, 2)) * jnp.roll(x, 1) - x + args["forcing"]


def ring_of(size: int) -> fj.System:
    return fj.System(ring, np.sin(np.arange(size) + 1), 0.9, {"forcing": 4.0})


def blood(t: jax.Array, x: jax.Array, lag: jax.Array, args: None) -> jax.Array:
    """Mackey-Glass."""
    return 2 * lag / (1 + lag**10) - x


def ys(system: fj.System, steps: int = STEPS, **how: object) -> jax.Array:
    return fj.solve(system, DT * steps, DT, **how).ys


def energy(system: fj.System, steps: int = STEPS, **how: object) -> jax.Array:
    return (ys(system, steps, **how) ** 2).sum()


def orders(count: int) -> np.ndarray:
    return np.linspace(0.8, 0.95, count)


def transformed(name: str, system: fj.System, **how: object) -> Iterator[Case]:
    """A solve from plain Python, and under each of JAX's transformations."""
    work, run = STEPS * system.size, functools.partial(ys, **how)
    jitted = jax.jit(run)
    mapped = jax.jit(jax.vmap(lambda q: run(system.replace(order=q))[-1]))
    forward = jax.jit(jax.jacfwd(lambda q: run(system.replace(order=q))))
    reverse = jax.jit(jax.value_and_grad(functools.partial(energy, **how)))
    yield Case(name, lambda: run(system), work)
    yield Case(f"{name}, jit", lambda: jitted(system), work)
    yield Case(f"{name}, vmap of 32", lambda: mapped(orders(32)), 32 * work)
    yield Case(f"{name}, jacfwd", lambda: forward(0.9), work)
    yield Case(f"{name}, grad", lambda: reverse(system), work)


def solvers() -> Iterator[Case]:
    lorenz = fj.systems.lorenz(order=0.9)
    for solver in fj.PECE(), fj.Trapezoid(), fj.L1(), fj.GrunwaldLetnikov():
        yield from transformed(type(solver).__name__, lorenz, solver=solver)
    yield Case("PECE, grad without jit", lambda: jax.grad(energy)(lorenz), 3 * STEPS)

    def adaptive(order: ArrayLike) -> jax.Array:
        return fj.solve(lorenz.replace(order=order), DT * STEPS).ys[-1, 0]

    mapped, reverse = jax.jit(jax.vmap(adaptive)), jax.jit(jax.grad(adaptive))
    yield Case("Collocation", lambda: adaptive(0.9), 3 * STEPS)
    yield Case("Collocation, vmap of 32", lambda: mapped(orders(32)), 96 * STEPS)
    yield Case("Collocation, grad", lambda: reverse(0.9), 3 * STEPS)


def equations() -> Iterator[Case]:
    def driven(t: jax.Array, x: jax.Array, args: dict) -> jax.Array:
        return args["u"](t) - x**3

    plain = fj.System(lambda t, x, args: blood(t, x, x, args), 0.5, 0.9)
    delayed = fj.System(blood, 0.5, 0.9, delay=2.0)
    ts = np.linspace(0, DT * STEPS, 5000)
    yield from transformed("no delay", plain)
    yield from transformed("delay", delayed)
    yield from transformed(
        "signal", fj.System(driven, 0.0, 0.9, {"u": fj.Signal(ts, np.sin(ts))})
    )
    others = {
        "varying delay": delayed.replace(delay=lambda t: 2 + jnp.sin(t), max_delay=3),
        "variable order": plain.replace(
            order=fj.VariableOrder(lambda t: 0.8 + 0.1 * jnp.sin(t))
        ),
        "reset": plain.replace(
            reset=fj.Reset(lambda t, x, args: x / 2, when=lambda t, x, args: x - 0.9)
        ),
        "multi-term": fj.multi_term(
            lambda t, x, args: jnp.cos(t), [2, 1.5, 0], [1, 0.5, 1], [0, 0]
        ),
    }
    for name, system in others.items():
        work, reverse = STEPS * system.size, jax.jit(jax.value_and_grad(energy))
        yield Case(name, functools.partial(ys, system), work)
        yield Case(f"{name}, grad", functools.partial(reverse, system), work)


def styles() -> Iterator[Case]:
    """The ways in which people write a field."""
    fields = {
        "A @ y": lambda t, y, a: a @ y,
        "y.at[0].set": lambda t, y, a: (-y).at[0].set(a[0, 1] * y[1]),
        "y[indices]": lambda t, y, a: a[0, 1] * y[np.array([1, 2, 0])] - y,
        "interp": lambda t, y, a: y * jnp.interp(t, jnp.arange(3.0), -(a[0] ** 2)),
    }
    for name, field in fields.items():
        system = fj.System(field, [1, 2, 3], 0.9, 0.1 - np.eye(3))
        reverse = jax.jit(jax.value_and_grad(energy))
        implicit = functools.partial(ys, system, solver=fj.Trapezoid())
        yield Case(name, functools.partial(ys, system), 3 * STEPS)
        yield Case(f"{name}, grad", functools.partial(reverse, system), 3 * STEPS)
        yield Case(f"{name}, Trapezoid", implicit, 3 * STEPS)


def lengths() -> Iterator[Case]:
    lorenz = fj.systems.lorenz(order=0.9)
    for steps in 100, 10**4, 10**6, 10**7:
        how = {"steps": steps, "save_every": max(1, steps // 10**4)}
        reverse = jax.jit(jax.value_and_grad(functools.partial(energy, **how)))
        yield Case(f"{steps:,} steps", functools.partial(ys, lorenz, **how), 3 * steps)
        yield Case(
            f"{steps:,} steps, grad", functools.partial(reverse, lorenz), 3 * steps
        )


def sizes() -> Iterator[Case]:
    for size in 1, 10, 30, 100, 1000, 10_000:
        steps = min(STEPS, 2 * 10**6 // size)
        system, how = ring_of(size), {"steps": steps, "save_every": 10}
        reverse = jax.jit(jax.value_and_grad(functools.partial(energy, **how)))
        name, work = f"{size:,} components", steps * size
        yield Case(name, functools.partial(ys, system, **how), work)
        yield Case(f"{name}, grad", functools.partial(reverse, system), work)
    system, how = ring_of(200), {"steps": 500, "solver": fj.Trapezoid()}
    reverse = jax.jit(jax.grad(functools.partial(energy, **how)))
    yield Case("200 components, Trapezoid", functools.partial(ys, system, **how), 10**5)
    yield Case("200 components, Trapezoid, grad", lambda: reverse(system), 10**5)


def batches() -> Iterator[Case]:
    lorenz = fj.systems.lorenz()
    for count in 1, 10, 1000, 100_000:
        steps = min(STEPS, 2 * 10**7 // count)
        name, work, qs = f"{count:,} members", 3 * steps * count, orders(count)

        def final(q: ArrayLike, steps: int = steps) -> jax.Array:
            return ys(lorenz.replace(order=q), steps, save_every=steps)[-1]

        def swept(qs: np.ndarray = qs, steps: int = steps) -> np.ndarray:
            return fj.sweep(
                lorenz, {"order": qs}, DT * steps, DT, progress=False
            ).values

        yield Case(f"{name}, sweep", swept, work)
        yield Case(
            f"{name}, vmap", functools.partial(jax.jit(jax.vmap(final)), qs), work
        )


def dynamics() -> Iterator[Case]:
    system, span, work = fj.systems.lorenz(order=0.995), (DT * STEPS, DT), 3 * STEPS
    over, starts = {"order": orders(256) + 0.05}, np.linspace(-10, 10, 16)
    plane, point = {"y0[0]": starts, "y0[1]": starts}, fj.equilibria(system)[0]
    yield Case("lyapunov", lambda: fj.lyapunov(system, *span).exponents, work)
    yield Case("lyapunov, k=3", lambda: fj.lyapunov(system, *span, k=3).exponents, work)
    yield Case("classify", lambda: fj.classify(system, *span).period, work)
    yield Case(
        "bifurcation", lambda: fj.bifurcation(system, over, *span).ok, 256 * work
    )
    yield Case("basins", lambda: fj.basins(system, plane, *span), 256 * work)
    few = {"order": orders(16)}
    yield Case("continuation", lambda: fj.continuation(system, few, *span), 32 * work)
    yield Case("equilibria", lambda: fj.equilibria(system), 1)
    yield Case("stability", lambda: fj.stability(system, point).roots, 1)
    yield Case(
        "stability_boundary",
        lambda: fj.stability_boundary(system, point, "order", (0.9, 1)),
        1,
    )


def calculus() -> Iterator[Case]:
    operators = (
        fj.fractional_integral,
        fj.caputo_derivative,
        fj.riemann_liouville_derivative,
        fj.grunwald_letnikov_derivative,
    )
    for count in 100, 10**6:
        samples = jnp.sin(DT * jnp.arange(count))
        for operator in operators:
            run = functools.partial(operator, samples, DT, 0.6)
            yield Case(f"{operator.__name__}, {count:,}", run, count)
        run = functools.partial(fj.mittag_leffler, 20 * samples[:10_000], 0.6)
        yield Case(f"mittag_leffler, {min(count, 10_000):,}", run, min(count, 10_000))


def estimation() -> Iterator[Case]:
    system = fj.systems.lorenz(order=0.995)
    for steps in 200, STEPS:
        ts = DT * np.arange(steps + 1)
        data = np.asarray(ys(system, steps))
        data = data + 0.1 * np.random.default_rng(0).normal(size=data.shape)
        run = functools.partial(
            fj.fit, system.replace(order=0.9), ts, data, progress=False
        )
        yield Case(f"fit, {steps:,} samples", run, 3 * steps)


GROUPS = {
    group.__name__: group
    for group in (
        solvers, equations, styles, lengths, sizes, batches, dynamics, calculus,
        estimation,
    )
}  # fmt: skip
