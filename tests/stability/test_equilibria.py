"""Equilibria, against closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fracjax as fj
from fracjax import systems

WING = np.sqrt(72)
LORENZ = [[-WING, -WING, 27], [0, 0, 0], [WING, WING, 27]]


def autonomous(field, y0):
    return fj.System(lambda t, y, args: field(y), y0, 0.8)


@pytest.mark.core
def test_lorenz_in_order_and_for_any_seed():
    found = fj.equilibria(systems.lorenz())
    assert_allclose(found, LORENZ, rtol=1e-13)
    assert_array_equal(fj.equilibria(systems.lorenz()), found)
    assert_allclose(fj.equilibria(systems.lorenz(), seed=1), LORENZ, rtol=1e-13)
    positive = fj.equilibria(systems.lorenz(), bounds=(0, np.inf))
    assert_allclose(positive, LORENZ[1:], rtol=1e-13)


def test_delayed_states_equal_the_state():
    outer = np.array([0.37613852, -2.35977608])
    found = fj.equilibria(systems.hopfield())
    assert_allclose(found, [-outer, 0 * outer, outer], atol=1e-8)


@pytest.mark.slow
def test_cancer_model_within_its_region_and_without():
    # Immune cells are steady where 4.5 x / (1 + x) − 0.2 x − 0.5 = 0.
    large, small = np.roots([0.2, -3.8, 0.5])

    def with_immune_cells(x):
        return [[x, y, (1 - x - y) / 2.5] for y in (0, 1 - 2.5 * x)]

    inside = [[0, 0, 0], [0, 1, 0], *with_immune_cells(small), [1, 0, 0]]
    found = fj.equilibria(systems.cancer())
    assert_allclose(found, inside, rtol=1e-12)
    assert_allclose(found[3], [0.132503, 0.668742, 0.079502], atol=1e-6)
    everywhere = fj.equilibria(systems.cancer(region=None))
    assert_allclose(everywhere, inside + with_immune_cells(large)[::-1], rtol=1e-12)


@pytest.mark.slow
def test_chua_without_disturbances():
    share = 0.268 / (10.593 + 0.268)
    x1 = (-1.1726 + 0.7872) / (share - 1 + 0.7872)
    outer = x1 * np.array([1, share, share - 1])
    found = fj.equilibria(systems.chua(disturbances=False))
    assert_allclose(found, [-outer, 0 * outer, outer], rtol=1e-12)


def morse(y):
    fade = jnp.exp(1 - y[0])
    return [y[1], -0.3 * y[1] - (1 - fade) * fade]


def rivals(y):
    return jax.nn.relu(1 - 2 * y[::-1]) - y


def cubic(t, y, args):
    return args["k"] * y * (y - args["a"]) * (y - args["b"])


@pytest.mark.parametrize(("k", "a", "b"), [(1, 1e-9, 2e-9), (-1e-17, 1e8, 1e9)])
def test_roots_of_any_size(k, a, b):
    found = fj.equilibria(fj.System(cubic, 1, 0.8, {"k": k, "a": a, "b": b}))
    assert_allclose(found, [0, a, b], rtol=1e-7)


def unlike_units(y):
    return [1e9 * (y[0] ** 2 - 4), 1e-9 * (y[1] ** 2 - y[0] ** 2)]


CASES = {
    "units": (unlike_units, [1, 1], [[-2, -2], [-2, 2], [2, -2], [2, 2]]),
    "multiple": (lambda y: y**3 * (y * y - 2 * y + 1), 3, [0, 1]),
    "near miss and pole": (lambda y: (y * y + 1e-10) / (y - 1), 0.5, np.zeros(0)),
    "fading": (morse, [1, 1], [[1, 0]]),
    "asymptote": (lambda y: [y[0] * y[1] - 1, y[1]], [1, 1], np.zeros((0, 2))),
    "thresholds": (rivals, [1, 1], [[0, 1], [1 / 3, 1 / 3], [1, 0]]),
    "complex": (lambda z: z**2 + 4, 1j, [-2j, 2j]),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_awkward_fields(case):
    field, y0, expected = CASES[case]
    found = fj.equilibria(autonomous(field, y0))
    assert found.shape == np.shape(expected)
    assert_allclose(found, expected, rtol=1e-7)


@pytest.mark.slow
def test_pytree_state():
    def field(y):
        return {"a": y["a"] ** 2 - 4, "z": y["z"] - 1j * y["a"]}

    found = fj.equilibria(
        autonomous(field, {"a": 1, "z": np.zeros(2, complex)}), starts=32
    )
    assert np.isrealobj(found["a"])
    assert_allclose(found["a"], [-2, 2])
    assert_allclose(found["z"], [[-2j, -2j], [2j, 2j]])


@pytest.mark.slow
def test_multi_term_derivatives_vanish_at_rest():
    assert_allclose(
        fj.equilibria(systems.bagley_torvik(force=1), starts=32), [[2, 0, 0]]
    )


@pytest.mark.slow
def test_continuum_is_reported():
    with pytest.warns(UserWarning, match="continuum"):
        assert_allclose(fj.equilibria(systems.sir()), [[0.99, 0, 0]], atol=0.02)


def test_bounds_starts_and_endless_equilibria():
    pendulum = autonomous(jnp.sin, 1)
    within = fj.equilibria(pendulum, bounds=(-7, 7), starts=128)
    assert_allclose(within, np.pi * np.arange(-2, 3))
    assert_allclose(fj.equilibria(pendulum, starts=[6, 3, 3.2]), [np.pi, 2 * np.pi])
    with pytest.warns(UserWarning, match="probably more"):
        fj.equilibria(pendulum, starts=128)


def test_field_that_depends_on_time():
    system = fj.System(lambda t, y, c: y * (y - 1 - jnp.sin(t)) + c * t, 1, 0.8, 0)
    assert_array_equal(fj.equilibria(system), [0])
    with pytest.raises(ValueError, match="depends on time"):
        fj.equilibria(system.replace(args=1e-3))


@pytest.mark.slow
def test_float32():
    with jax.enable_x64(False):
        found = fj.equilibria(systems.lorenz())
    assert found.dtype == np.float32
    assert_allclose(found, LORENZ, rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"starts": 0}, "above 0"),
        ({"starts": [1, 2, 3]}, "leading axis"),
        ({"starts": [[1, 2, np.nan]]}, "not finite"),
        ({"bounds": (1, -1)}, "empty"),
        ({"bounds": 3}, "low, high"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        fj.equilibria(systems.lorenz(), **options)


@pytest.mark.slow
@pytest.mark.parametrize("damping", [0.19, 0.15])
def test_roots_with_small_basins(damping):
    # Thomas' system rests where x is a fixed point of three turns of sin(x) / damping.
    x = turned = np.linspace(-1 / damping, 1 / damping, 200_000)
    for _ in range(3):
        turned = np.sin(turned) / damping
    system = fj.System(thomas, [0.1, 0, 0], 1, damping)
    assert len(fj.equilibria(system)) == np.count_nonzero(np.diff(turned > x))


def thomas(t, y, damping):
    return jnp.sin(jnp.roll(y, -1)) - damping * y
