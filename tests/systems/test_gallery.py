"""Each system of the gallery shows the behaviour that its docstring claims."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gallery_equations import EQUATIONS
from numpy.testing import assert_allclose
from problems import mittag_leffler
from scipy import signal, special

import fracjax as fj

# One number of steps for every run, so that runs share their programs.
STEPS = 2**16

CHAOTIC = {  # The step, and a bound on the state that only divergence would pass.
    "lorenz": (0.005, 100),
    "chen": (0.002, 100),
    "lu": (0.002, 100),
    "liu": (0.01, 10),
    "rossler": (0.01, 200),
    "rabinovich_fabrikant": (0.01, 10),
    "newton_leipnik": (0.02, 2),
    "financial": (0.02, 10),
    "genesio_tesi": (0.02, 3),
    "arneodo": (0.01, 20),
    "duffing": (0.02, 3),
    "mackey_glass": (0.25, 2),
}


MOST_PARAMETERS = max(len(defaults) for defaults, _ in EQUATIONS.values())


def build(name, **changes):
    return getattr(fj.systems, name)(**changes)


@functools.cache
def gallery():
    return [build(name) for name in EQUATIONS]


def padded(values, size, fill=0):
    return np.append(values, np.full(size - len(values), fill))


def chosen_field(t, y, args):
    """The field of one system of the gallery. All are in it, so it compiles once."""
    result = jnp.zeros(3)
    for number, system in enumerate(gallery()):
        parameters = dict(zip(sorted(system.args), args["values"], strict=False))
        value = system.f(t, y[: system.size], parameters)
        value = jnp.append(value, jnp.zeros(3 - system.size))
        result = jnp.where(args["number"] == number, value, result)
    return result


def in_shared_form(system):
    """The system with `chosen_field` and three components, if that field has it."""
    fields = [other.f for other in gallery()]
    if system.f not in fields:
        return system
    values = padded([system.args[key] for key in sorted(system.args)], MOST_PARAMETERS)
    args = {"number": fields.index(system.f), "values": values}
    order = padded(np.broadcast_to(system.order, system.size), 3, fill=1)
    return fj.System(chosen_field, padded(system.y0, 3), order, args)


def orbit(system, dt):
    ys = np.asarray(fj.solve(in_shared_form(system), STEPS * dt, dt).ys)
    return ys[:, : system.size] if system.y0.ndim else ys


def late(values):
    return values[len(values) // 2 :]


def orbit_and_stretch(system, dt, steps=STEPS):
    """The orbit, and the log of the factor by which nearby starts have parted."""

    shared = in_shared_form(system) if steps == STEPS else system

    def from_start(y0):
        return fj.solve(shared.replace(y0=y0), steps * dt, dt).ys

    runs = jax.jvp(from_start, (shared.y0,), (np.ones(shared.y0.shape),))
    ys, tangents = (
        np.reshape(x, (steps + 1, -1))[:, : system.size] for x in map(np.asarray, runs)
    )
    return ys, np.log(abs(tangents).max(axis=1))


def late_growth(stretch):
    """The growth over the second half of a run, which leaves out transient chaos."""
    first, *_, last = np.array_split(late(stretch), 32)
    return last.max() - first.max()


def peaks(values):
    return signal.find_peaks(values)[0]


def decay(rate, order, ts):
    return np.array([mittag_leffler(-rate * t**order, order).real for t in ts])


def test_every_system_is_checked_against_its_equation():
    elsewhere = {"bagley_torvik", "cancer", "chua", "hopfield", "izhikevich"}
    exact = {"diffusion", "mackey_glass", "relaxation"}
    assert {*EQUATIONS, *exact, *elsewhere} == set(fj.systems.__all__)


@pytest.mark.parametrize("name", EQUATIONS)
def test_field_and_defaults_are_those_of_the_equation(name):
    defaults, field = EQUATIONS[name]
    assert build(name).args == pytest.approx(defaults)
    # Unequal shifts tell apart parameters whose defaults coincide.
    args = {key: v + 0.01 * i for i, (key, v) in enumerate(defaults.items(), start=1)}
    system = build(name, **args)
    for t, *y in np.random.default_rng(0).normal(size=(3, 1 + system.size)):
        found = system.f(t, np.array(y), system.args)
        assert_allclose(found, field(t, *y, **args), rtol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("name", CHAOTIC)
def test_chaos_is_bounded_and_lasts(name):
    dt, bound = CHAOTIC[name]
    ys, stretch = orbit_and_stretch(build(name), dt)
    assert abs(ys).max() < bound
    assert late_growth(stretch) > 15


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "order", "dt", "steps"),
    [
        # Its chaotic transient has a random length, so the run must be far longer.
        ("rossler", [0.9, 0.85, 0.95], 0.02, 24 * STEPS),
        ("rabinovich_fabrikant", 0.99, 0.02, STEPS),
        ("mackey_glass", 0.98, 0.25, STEPS),
    ],
)
def test_nearby_orders_end_on_a_cycle(name, order, dt, steps):
    ys, stretch = orbit_and_stretch(build(name, order=order), dt, steps)
    assert np.ptp(late(ys), axis=0).min() > 0.1
    assert abs(late_growth(stretch)) < 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "exponent"), [("lorenz", 0.9056), ("mackey_glass", 0.0051)]
)
def test_order_one_has_the_published_exponent(name, exponent):
    dt, _ = CHAOTIC[name]
    _, stretch = orbit_and_stretch(build(name, order=1), dt)
    assert late_growth(stretch) / (STEPS * dt / 2) == pytest.approx(exponent, rel=0.4)


@pytest.mark.slow
def test_rabinovich_fabrikant_rests_where_chaos_is_reported():
    a, gamma = 0.98, 0.1
    system = build("rabinovich_fabrikant", a=a, gamma=gamma, order=0.98, y0=[0.1] * 3)
    ys = late(orbit(system, 0.02))
    assert np.ptp(ys, axis=0).max() < 0.01
    assert ys[-1, 0] * ys[-1, 1] == pytest.approx(-a, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "point", "boundary", "margin", "dt"),
    [
        ("lorenz", [72**0.5, 72**0.5, 27], 0.99413, 0.004, 0.002),
        ("chen", [63**0.5, 63**0.5, 21], 0.8244, 0.01, 0.0005),
        ("van_der_pol", [0, 0], 2 / 3, 0.02, 0.01),
        ("brusselator", [1, 3], 2 / 3, 0.02, 0.01),
        ("fitzhugh_nagumo", [0.8, 1.875], 0.574, 0.03, 0.05),
    ],
)
def test_rest_is_lost_at_matignons_boundary(name, point, boundary, margin, dt):
    defaults, field = EQUATIONS[name]
    field = functools.partial(field, 0, **defaults)
    point, nudge = np.array(point, float), 0.002
    assert_allclose(field(*point), 0, atol=1e-5)
    jacobian = np.imag([field(*(point + 1e-20j * e)) for e in np.eye(len(point))])
    angle = abs(np.angle(np.linalg.eigvals(jacobian))).min()
    assert 2 * angle / np.pi == pytest.approx(boundary, abs=2e-4)

    below, above = (
        orbit(build(name, order=order, y0=point + nudge), dt)
        for order in (boundary - margin, boundary + margin)
    )
    assert abs(late(below) - point).max() < nudge / 2
    assert abs(above - point).max() > 10 * nudge


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "outside"), [("van_der_pol", [3, 0]), ("brusselator", [3, 1])]
)
def test_one_cycle_is_reached_from_inside_and_outside(name, outside):
    inner, outer = (
        late(orbit(system, 0.02))[:, 0]
        for system in (build(name), build(name, y0=outside))
    )
    assert np.ptp(inner) > 1
    assert_allclose(inner[peaks(inner)], outer.max(), rtol=0.02)
    periods = [np.diff(peaks(x)).mean() for x in (inner, outer)]
    assert periods[0] == pytest.approx(periods[1], rel=0.02)


@pytest.mark.slow
def test_brusselator_matches_its_converged_value():
    end = orbit(build("brusselator"), 100 / STEPS)[-1]
    assert_allclose(end, [1.7065021722, 1.9404140580], atol=1e-3)


@pytest.mark.slow
def test_fitzhugh_nagumo_ripples_between_its_swings():
    v = late(orbit(build("fitzhugh_nagumo"), 0.05))[:, 0]
    is_swing = v[peaks(v)] > 1.5
    swings = np.flatnonzero(is_swing)
    assert len(swings) > 5
    assert np.diff(swings).min() > 1
    assert_allclose(v[peaks(v)][~is_swing], 0.8, atol=0.2)


@pytest.mark.slow
def test_hindmarsh_rose_bursts_only_under_a_current():
    x = orbit(build("hindmarsh_rose"), 0.04)[:, 0]
    gaps = np.diff(peaks(x))
    pauses = np.flatnonzero(gaps > 10 * np.median(gaps))
    assert len(pauses) >= 4
    assert np.diff(pauses).min() > 10
    assert np.ptp(orbit(build("hindmarsh_rose", I=0), 0.01), axis=0).max() < 1e-9


@pytest.mark.slow
def test_lotka_volterra_is_damped_only_below_order_one():
    assert_allclose(orbit(build("lotka_volterra"), 0.01)[-1], [3, 2], atol=1e-3)
    x, y = orbit(build("lotka_volterra", order=1), 0.001).T
    invariant = 0.25 * x - 0.75 * np.log(x) + 0.5 * y - np.log(y)
    assert_allclose(invariant, invariant[0], atol=1e-6)


@pytest.mark.slow
def test_sir_has_one_wave_and_keeps_its_total():
    ys = orbit(build("sir"), 0.01)
    assert_allclose(ys.sum(axis=1), 1, atol=1e-9)
    assert ys.min() >= 0
    assert len(peaks(ys[:, 1])) == 1


@pytest.mark.slow
def test_sir_regains_susceptibles_below_order_one():
    # Late on, S is constant under the integral, so S0 − S = (β/γ) S R with R = 1 − S.
    limit = min(np.roots([4, -5, 0.99]))
    susceptible = orbit(build("sir"), 1.0)[:, 0]
    assert susceptible[-1] == pytest.approx(limit, abs=2e-3)
    assert susceptible.min() < limit / 2


@pytest.mark.slow
def test_mackey_glass_relaxes_until_its_delay_has_passed():
    beta, gamma, n = 0.3, 0.15, 9.65
    system = fj.systems.mackey_glass(beta=beta, gamma=gamma, n=n, order=0.7)
    sol = fj.solve(system, 17, 0.005, ts=[1, 5, 17])
    level = beta / gamma * 1.2 / (1 + 1.2**n)
    expected = level + (1.2 - level) * decay(gamma, 0.7, [1, 5, 17])
    assert_allclose(sol.ys, expected, rtol=1e-5)


@pytest.mark.parametrize("lag", [-1.0, 0.0])
def test_mackey_glass_is_smooth_where_a_solver_may_stray(lag):
    system = fj.systems.mackey_glass(n=9.65)
    field = jax.value_and_grad(system.f, argnums=(2, 3))
    assert np.isfinite(jax.tree.leaves(field(0.0, 1.0, lag, system.args))).all()


@pytest.mark.slow
def test_relaxation_is_a_mittag_leffler_function():
    end = orbit(build("relaxation"), 1 / STEPS)[-1]
    assert end == pytest.approx(0.4133273409431063, abs=1e-7)
    end = orbit(build("relaxation", order=0.5, rate=3, y0=2), 1 / STEPS)[-1]
    assert end == pytest.approx(2 * special.erfcx(3), abs=1e-6)


def slowest_mode(points):
    """The profile sin πx on the inner points, and its rate at diffusivity 0.5."""
    x, h = np.linspace(0, 1, points + 2, retstep=True)
    return np.sin(np.pi * x[1:-1]), 0.5 * (2 * np.sin(np.pi * h / 2) / h) ** 2


@pytest.mark.slow
def test_diffusion_keeps_its_shape_as_it_decays():
    profile, rate = slowest_mode(6)
    system = fj.systems.diffusion(points=6, diffusivity=0.5)
    sol = fj.solve(system, 1, 1e-4, ts=[0.1, 1])
    assert_allclose(sol.ys, np.outer(decay(rate, 0.8, [0.1, 1]), profile), rtol=1e-5)


def test_diffusion_on_a_single_point():
    profile, rate = slowest_mode(1)
    system = fj.systems.diffusion(points=1, diffusivity=0.5)
    assert_allclose(system.y0, profile)
    assert_allclose(system.f(0, system.y0, system.args), -rate * profile)


@pytest.mark.parametrize("points", [0, -3, 2.5, None])
def test_diffusion_refuses_a_bad_number_of_points(points):
    with pytest.raises(ValueError, match="points must be a whole number"):
        fj.systems.diffusion(points=points)
