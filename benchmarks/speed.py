"""Time fracjax beside pycaputo and direct sums in Numba, and its solvers together."""

import compileall
import functools
import platform
import resource
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib import pyplot

import fracjax as fj
from benchmarks import peers
from benchmarks.timing import Timing, measure, on_cores, peak_megabytes

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_platforms", "cpu")

DT, STEPS, MEMBERS, MAPPED = 0.005, 12_000, 1024, 128
FIGURE = Path("figures/speed.png")
COMPARED = 1001  # Steps for which the programs must agree; chaos parts them later.


def time_sweep() -> Timing:
    system = fj.systems.chua(disturbances=False)
    over = {"order": np.linspace(0.9, 1.0, MEMBERS)}
    return measure(lambda: fj.sweep(system, over, DT * STEPS, DT).values, 7)


def time_runs() -> dict[str, Timing]:
    system, disturbed = fj.systems.chua(disturbances=False), fj.systems.chua()

    def run(system: fj.System, steps: int = STEPS) -> jax.Array:
        return fj.solve(system, DT * steps, DT).ys

    gradient = jax.jit(jax.value_and_grad(lambda system: (run(system) ** 2).sum()))
    mapped = jax.jit(jax.vmap(lambda order: run(system.replace(order=order))))
    orders = np.linspace(0.9, 0.95, MAPPED)
    timings = {
        "solve": measure(lambda: run(system), 300),
        "solve, 10 times the steps": measure(lambda: run(system, 10 * STEPS), 20),
        "solve, with disturbances": measure(lambda: run(disturbed), 50),
        "value and gradient": measure(lambda: gradient(system), 50),
        "100 steps": measure(lambda: run(system, 100), 200),
        "vmap": measure(lambda: mapped(orders), 7),
        "sweep": time_sweep(),
        "Numba": measure(lambda: peers.direct_sums(DT, STEPS), 20),
        "Numba, 10 times the steps": measure(
            lambda: peers.direct_sums(DT, 10 * STEPS), 0
        ),
        "pycaputo": measure(lambda: peers.pycaputo_pece(DT, STEPS), 0),
    }
    for peer in (peers.direct_sums, peers.pycaputo_pece):
        expected = peer(DT, COMPARED)[:COMPARED]
        np.testing.assert_allclose(run(system)[:COMPARED], expected, rtol=0, atol=1e-7)
    return timings


def time_solvers() -> dict[str, Timing]:
    chua = fj.systems.chua(disturbances=False)

    def wavering(t: jax.Array) -> jax.Array:
        return chua.order + 0.005 * jnp.sin(10 * t)

    def run(system: fj.System, solver: object = None, steps: int = STEPS) -> Timing:
        return measure(
            lambda: fj.solve(system, DT * STEPS, DT * STEPS / steps, solver=solver).ys,
            30,
        )

    derivative = chua.replace(order=fj.VariableOrder(wavering))
    integral = chua.replace(order=fj.VariableOrder(wavering, "integral"))
    return {
        "GrunwaldLetnikov": run(chua, fj.GrunwaldLetnikov()),
        "Trapezoid": run(chua, fj.Trapezoid()),
        "Trapezoid, 10 times": run(chua, fj.Trapezoid(), 10 * STEPS),
        "L1": run(chua, fj.L1()),
        "derivative form": run(derivative),
        "derivative form, 10 times": run(derivative, steps=10 * STEPS),
        "integral form": run(integral),
        "integral form, 10 times": run(integral, steps=10 * STEPS),
    }


def time_other_systems() -> dict[str, Timing]:
    reaction, diffusion = fj.systems.brusselator(), fj.systems.diffusion(points=500)
    adaptive = fj.Collocation(rtol=1e-8, atol=1e-8)

    def run(system: fj.System, repeats: int, *span: float, **how: object) -> Timing:
        return measure(lambda: fj.solve(system, *span, **how).ys, repeats)

    gradient = jax.jit(jax.grad(lambda s: fj.solve(s, 100, solver=adaptive).ys[-1, 0]))
    timings = {
        "Brusselator, PECE": run(reaction, 50, 100, 100 / 120_000),
        "Brusselator, Collocation": run(reaction, 50, 100, solver=adaptive),
        "Brusselator, its gradient": measure(lambda: gradient(reaction), 10),
        "diffusion, Trapezoid": run(diffusion, 2, 1, 1e-3, solver=fj.Trapezoid()),
        "diffusion, Collocation": run(diffusion, 1, 1),
    }
    end = fj.solve(reaction, 100, solver=adaptive).ys[-1]
    np.testing.assert_allclose(end, [1.7065021722, 1.9404140580], rtol=0, atol=1e-9)
    return timings


def time_exponents() -> dict[str, Timing]:
    chua, hopfield = (
        fj.systems.chua(disturbances=False),
        fj.systems.hopfield(order=0.99),
    )
    prompt = hopfield.replace(
        f=lambda t, x, args: hopfield.f(t, x, x, args), delay=None
    )
    return {
        "exponent, 10 times": measure(
            lambda: fj.lyapunov(chua, 10 * DT * STEPS, DT), 20
        ),
        "Hopfield": measure(lambda: fj.solve(hopfield, 1000, 0.05).ys, 50),
        "Hopfield without its delay": measure(
            lambda: fj.solve(prompt, 1000, 0.05).ys, 50
        ),
        "Hopfield, exponent": measure(lambda: fj.lyapunov(hopfield, 1000, 0.05), 50),
    }


def large_sweep(orders: int, t1: float) -> tuple[float, float]:
    """The seconds and peak gigabytes of a Hopfield map with 100 delays, from cold."""
    over = {"order": np.linspace(0.7, 1, orders), "delay": np.linspace(0.5, 1.5, 100)}
    system, exponent = fj.systems.hopfield(), fj.measures.Lyapunov()
    run = functools.partial(fj.sweep, system, over, t1, 0.05, measure=exponent)
    seconds = measure(lambda: run(progress=False).values, 0).first
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def gradient_megabytes() -> float:
    """The memory that the gradient of a million steps takes, beside the output."""
    system = fj.systems.chua(disturbances=False)
    gradient = jax.jit(jax.grad(lambda s: fj.solve(s, 50, 5e-5, ts=[50]).ys.sum()))
    jax.block_until_ready(gradient(system))
    with peak_megabytes() as peak:
        jax.block_until_ready(gradient(system))
    return peak[0]


def import_seconds() -> float:
    """What `import fracjax` adds to importing its numerical dependencies."""
    compileall.compile_dir(Path(fj.__file__).parent, quiet=1)  # As an install does.
    program = (
        "import time, diffrax, equinox, jax, optax, optimistix, scipy.special;"
        "start = time.time(); import fracjax; print(time.time() - start)"
    )
    runs = (subprocess.check_output([sys.executable, "-c", program]) for _ in range(3))
    return min(map(float, runs))


def draw(warm: dict[str, float]) -> None:
    bars = {
        "pycaputo": warm["pycaputo"],
        "direct sums in Numba": warm["Numba"],
        "fracjax, with the gradient": warm["value and gradient"],
        "fracjax": warm["solve"],
        "fracjax, a member of a sweep": warm["sweep member"],
    }
    figure, ax = pyplot.subplots(figsize=(6.4, 2.4), layout="constrained")
    times = [1e3 * seconds for seconds in bars.values()]
    colours = ["tab:blue" if "fracjax" in name else "grey" for name in bars]
    drawn = ax.barh(list(bars), times, color=colours, log=True)
    ax.bar_label(
        drawn, [f"{t:,.0f}" if t > 10 else f"{t:.2g}" for t in times], padding=3
    )
    ax.set(
        xlabel=f"ms for {STEPS:,} steps of Chua's circuit, on one core", xlim=(0.1, 1e5)
    )
    FIGURE.parent.mkdir(exist_ok=True)
    figure.savefig(FIGURE, dpi=120)


def time_one_core() -> dict[str, Timing]:
    return time_runs() | time_solvers() | time_other_systems() | time_exponents()


def main() -> None:
    timings = on_cores(1, time_one_core) | {"sweep, two cores": on_cores(2, time_sweep)}
    print(f"Python {platform.python_version()}, JAX {jax.__version__}, float64")
    print(
        f"\n{f'Chua, {STEPS:,} steps, unless named':44}{'warm, ms':>10}{'first, s':>10}"
    )
    for name, timing in timings.items():
        print(f"{name:44}{1e3 * timing.warm:10.2f}{timing.first:10.2f}")

    warm = {name: timing.warm for name, timing in timings.items()}
    warm["sweep member"] = warm["sweep"] / MEMBERS
    warm["vmap member"] = warm["vmap"] / MAPPED
    print(f"\n{'ratio':54}{'measured':>10}{'target':>10}")
    for slow, fast, target in [
        ("Numba", "solve", ">= 30"),
        ("Numba, 10 times the steps", "solve, 10 times the steps", ">= 300"),
        ("pycaputo", "solve", ">= 2000"),
        ("solve, 10 times the steps", "solve", "<= 13"),
        ("value and gradient", "solve", "<= 3"),
        ("vmap member", "solve", "<= 1.5"),
        ("Numba", "sweep member", ">= 80"),
        ("sweep", "sweep, two cores", ">= 1.8"),
        ("Hopfield", "Hopfield without its delay", "<= 1.5"),
        ("Trapezoid", "solve", "<= 5"),
        ("derivative form", "solve", "<= 5"),
        ("integral form", "solve", "<= 5"),
        ("Trapezoid, 10 times", "Trapezoid", "<= 13"),
        ("derivative form, 10 times", "derivative form", "<= 13"),
        ("integral form, 10 times", "integral form", "<= 13"),
        ("Brusselator, Collocation", "Brusselator, PECE", "<= 1"),
        ("exponent, 10 times", "solve, 10 times the steps", "<= 3"),
        ("Hopfield, exponent", "Hopfield", "<= 3"),
    ]:
        print(f"{f'{slow} / {fast}':54}{warm[slow] / warm[fast]:10.2f}{target:>10}")

    megabytes = on_cores(1, gradient_megabytes)
    print(f"\nA million steps' gradient: {megabytes:.0f} MB (<= 200)")
    print(f"import fracjax: {import_seconds():.2f} s (<= 0.3)")
    draw(warm)

    print(f"\n{'Hopfield exponents, two cores':44}{'seconds':>10}{'peak GB':>10}")
    for orders, t1 in (100, 1000), (1000, 100):
        seconds, peak = on_cores(2, functools.partial(large_sweep, orders, t1))
        name = f"{100 * orders:,} members of {20 * t1:,} steps"
        print(f"{name:44}{seconds:10.1f}{peak:10.2f}")


if __name__ == "__main__":
    main()
