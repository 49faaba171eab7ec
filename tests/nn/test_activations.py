"""The fractional sigmoids, and the network on top of them."""

import functools

import equinox as eqx
import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from fracjax import nn

KEY = jax.random.key(0)
FUNCTIONS = {
    "odd": nn.rlf_sigmoid,
    "even": functools.partial(nn.rlf_sigmoid, reading="even"),
    "proportional": nn.proportional_caputo_sigmoid,
}
MODULES = {
    "odd": nn.RLFSigmoid,
    "even": functools.partial(nn.RLFSigmoid, reading="even"),
    "proportional": nn.ProportionalCaputoSigmoid,
}


def by_definition(name, x, alpha):
    x, alpha = mpmath.mpf(x), mpmath.mpf(alpha)
    power = abs(x) ** (1 - alpha)
    if name != "proportional":
        p = mpmath.sign(x) * power if name == "odd" else -power
        return 1 / (1 + mpmath.exp(-x) * (1 - alpha - alpha * p))

    def integrand(v):  # With v = (1 − u)^(1 − α), which removes the singularity.
        s = mpmath.sigmoid(x * (1 - v ** (1 / (1 - alpha))))
        return (1 - alpha) * s + alpha * s * (1 - s)

    integral = mpmath.quad(integrand, [0, 0.5, 0.9, 0.99, 0.999, 1])
    return mpmath.sign(x) * power * integral / mpmath.gamma(2 - alpha)


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("alpha", [0, 0.3, 0.9])
def test_values(name, alpha):
    xs = [-500, -18.01, -17.99, -5, -1, -1e-9, 0, 1e-9, 0.5, 2, 10, 17.99, 18.01, 500]
    expected = [float(by_definition(name, x, alpha)) for x in xs]
    slack = 1e-7 if name == "proportional" else 0
    assert_allclose(FUNCTIONS[name](xs, alpha), expected, rtol=1e-11, atol=slack)
    assert_array_equal(MODULES[name](alpha)(xs), FUNCTIONS[name](xs, alpha))


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("x", [-25.0, -0.7, 3.0])
def test_slopes(name, x):
    step = 1e-5
    expected = [
        by_definition(name, x + dx, 0.4 + da) - by_definition(name, x - dx, 0.4 - da)
        for dx, da in step * np.eye(2)
    ]
    found = jax.grad(FUNCTIONS[name], (0, 1))(x, 0.4)
    assert_allclose(found, np.array(expected, float) / (2 * step), atol=1e-7)


@pytest.mark.parametrize(("name", "alpha"), [("odd", 0), ("even", 0), ("even", 1)])
def test_the_ordinary_sigmoid(name, alpha):
    x = np.arange(-5.0, 6.0)
    values, slopes = jax.vmap(jax.value_and_grad(FUNCTIONS[name]), (0, None))(x, alpha)
    assert_allclose(values, expit(x))
    assert_allclose(slopes, expit(x) * expit(-x))


@pytest.mark.slow
@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_all_is_finite(name, dtype):
    limits = np.finfo(dtype)
    sizes = np.geomspace(limits.tiny, limits.max / 2, 2000)
    sizes = np.r_[0, limits.smallest_subnormal, sizes, limits.max].astype(dtype)
    orders = np.array([0, 0.05, 0.3, 0.9, 0.999, 1 - limits.epsneg], dtype)
    x, alpha = (grid.ravel() for grid in np.meshgrid(np.r_[sizes, -sizes], orders))
    with jax.enable_x64(dtype == np.float64):
        assert np.isfinite(FUNCTIONS[name](x, alpha)).all()
        for mode in (jax.grad, jax.jacfwd):
            in_x, in_alpha = jax.jit(jax.vmap(mode(FUNCTIONS[name], (0, 1))))(x, alpha)
            assert np.isfinite(in_x).all()
            assert np.isfinite(in_alpha).all()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_forms_of_input(name):
    function, x = FUNCTIONS[name], np.array([[1, -2], [30, 4]])
    columns = [function(1.0 * x[:, 0], 0.2), function(1.0 * x[:, 1], 0.6)]
    assert_allclose(function(x.tolist(), [0.2, 0.6]), np.transpose(columns))
    assert function(jnp.float32(1), 0.3).dtype == np.float32
    assert np.isnan(function(np.nan, 0.3))


@pytest.mark.parametrize("name", MODULES)
def test_an_order_is_learned(name):
    x = np.linspace(-3, 3, 40)
    data = x, FUNCTIONS[name](x, 0.6)
    fit = functools.partial(nn.train, optimiser=optax.adam(0.02), epochs=400)
    found = fit(MODULES[name](0.3, learn_order=True), data, loss=squared_error).model
    assert_allclose(found.alpha, 0.6, atol=1e-4)


def squared_error(model, batch):
    return jnp.mean((model(batch[0]) - batch[1]) ** 2)


def test_an_order_stays_in_range():
    def after(step):
        moved = jax.tree.map(lambda x: x + step, nn.RLFSigmoid(learn_order=True))
        return moved.alpha

    steps = np.r_[-1e30, np.linspace(-50, 50, 1001), 1e30]
    orders, slopes = jax.vmap(jax.value_and_grad(after))(steps)
    assert 0 <= orders.min() < orders.max() < 1
    assert_array_equal(abs(slopes), 1)


def test_layers_learn_their_own_orders_only_when_asked():
    x = np.linspace(-1, 1, 20)
    for learn, distinct in [(False, 1), (True, 3)]:
        activation = nn.RLFSigmoid(0.3, learn_order=learn)
        model = nn.FractionalMLP(1, 1, (3, 3), activation=activation, key=KEY)
        model = nn.train(model, (x, x**2), optimiser=optax.adamw(0.01), epochs=5).model
        assert len({0.3, *(float(a.alpha) for a in model.activations)}) == distinct


def test_the_papers_networks_have_its_sizes():
    for hidden, count in [((16, 16), 609), ((4, 5), 111)]:
        model = nn.FractionalMLP(19, 1, hidden, key=KEY)
        assert sum(x.size for x in model.weights + model.biases) == count


def test_the_network_is_its_layers():
    model = nn.FractionalMLP(3, 2, 4, activation=jax.nn.relu, key=KEY)
    model = jax.tree.map(lambda x: x + 0.1, model)
    x = np.random.default_rng(0).normal(size=(5, 3))
    (w1, w2), (b1, b2) = jax.tree.map(np.array, (model.weights, model.biases))
    assert_allclose(model(x), np.maximum(x @ w1 + b1, 0) @ w2 + b2)
    assert_allclose(jax.vmap(model)(x), model(x))


def test_in_equinoxs_own_models():
    activation = nn.RLFSigmoid(0.3, learn_order=True)
    mlp = eqx.nn.MLP(2, 2, 4, 1, activation, key=KEY)
    model = eqx.nn.Sequential([mlp, nn.ProportionalCaputoSigmoid()])
    slopes = eqx.filter_grad(lambda model: model(jnp.ones(2)).sum())(model)
    assert all(np.all(abs(x) > 0) for x in jax.tree.leaves(slopes))


def test_saving(tmp_path):
    def network(alpha, seed):
        activation = nn.RLFSigmoid(alpha)
        return nn.FractionalMLP(2, 1, activation=activation, key=jax.random.key(seed))

    eqx.tree_serialise_leaves(tmp_path / "model.eqx", network(0.7, 0))
    loaded = eqx.tree_deserialise_leaves(tmp_path / "model.eqx", network(0.3, 1))
    assert_array_equal(loaded([1, 2]), network(0.7, 0)([1, 2]))


def mlp(*sizes, **options):
    return nn.FractionalMLP(*sizes, **{"key": KEY} | options)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: nn.rlf_sigmoid(1, 1), r"\[0, 1\), but is 1"),
        (lambda: nn.proportional_caputo_sigmoid(1, -0.1), "but is -0.1"),
        (lambda: nn.rlf_sigmoid(1, 0.3, reading="abs"), "'odd' or 'even'"),
        (lambda: nn.rlf_sigmoid([1, 2, 3], [0.3, 0.4]), "one for each neuron"),
        (lambda: nn.rlf_sigmoid(1j, 0.3), "must be real"),
        (lambda: nn.RLFSigmoid(1.5), r"\[0, 0.999\]"),
        (lambda: mlp(2, 1, key=0), r"jax.random.key\(0\)"),
        (lambda: mlp(2, 1, (4, 0)), "width in hidden"),
        (lambda: mlp(2, 1, activation="tanh"), "Like jnp.tanh"),
        (lambda: mlp(2, 1, activation=nn.RLFSigmoid), r"RLFSigmoid\(0.3\)"),
        (lambda: mlp(2, 1, activation=nn.rlf_sigmoid), r"RLFSigmoid\(0.3\)"),
        (lambda: mlp(2, 1)([1, 2, 3]), "in_size=2"),
        (lambda: mlp(1, 2).loss((np.ones(4), np.ones(4))), "out_size"),
        (lambda: mlp(1, 1).loss(np.ones((2, 1))), "pair"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mistake()


def test_a_traced_order_is_checked():
    with pytest.raises(Exception, match="alpha must lie"):
        jax.jit(nn.rlf_sigmoid)(1.0, 1.5).block_until_ready()
