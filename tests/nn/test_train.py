"""The training loop."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tqdm.auto import tqdm

from fracjax import nn

pytestmark = pytest.mark.slow

X = np.linspace(-1, 1, 20)
DATA = X, 3 * X + 1
SGD = optax.sgd(0.1)


class Line(eqx.Module):
    slope: jax.Array
    offset: jax.Array
    frozen_fields: tuple = eqx.field(static=True, default=())

    def loss(self, batch):
        x, y = batch
        return jnp.mean((self.slope * x + self.offset - y) ** 2)


START = Line(jnp.array(0.0), jnp.array(0.0))


def descended(rate, steps):
    """The slope, offset and loss of gradient descent, in closed form."""
    slope = 3 - 3 * (1 - 2 * rate * X.var()) ** steps
    offset = 1 - (1 - 2 * rate) ** steps
    return slope, offset, (slope - 3) ** 2 * X.var() + (offset - 1) ** 2


def at_rate(rate, epochs=20, **options):
    return nn.train(START, DATA, optimiser=optax.sgd(rate), epochs=epochs, **options)


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit])
def test_gradient_descent(wrap):
    found = wrap(lambda: at_rate(0.001, 600, validation=DATA))()
    slopes, offsets, losses = descended(0.001, np.arange(601))
    assert_allclose([found.model.slope, found.model.offset], [slopes[-1], offsets[-1]])
    assert_allclose(found.losses, losses[:-1])
    assert_allclose(found.validation_losses, losses[1:])
    assert (found.ok, found.epochs) == (True, 600)


def test_the_gradient_in_the_learning_rate():
    found = jax.grad(lambda rate: at_rate(rate, 5).model.offset)(0.1)
    assert_allclose(found, 10 * 0.8**4)


def visits(samples, **options):
    """How often each sample was in a batch."""
    return nn.train(
        jnp.zeros(samples),
        np.arange(samples),
        loss=lambda counts, rows: -counts[rows].sum(),
        optimiser=optax.sgd(1.0),
        **options,
    ).model


def test_an_epoch_visits_each_sample_once():
    assert_array_equal(visits(12, batch_size=4, epochs=3), 3)
    assert_array_equal(visits(12, batch_size=100, epochs=3), 3)


def test_the_samples_left_over_change_with_the_epoch_and_the_key():
    first, again, other = (
        visits(7, batch_size=4, epochs=30, key=key)
        for key in (jax.random.key(1), jax.random.PRNGKey(1), jax.random.key(2))
    )
    assert first.sum() == 4 * 30
    assert 0 < first.min() <= first.max() < 30
    assert_array_equal(first, again)
    assert (first != other).any()


def test_frozen_fields_resist_weight_decay_at_any_depth():
    line = Line(jnp.array(0.0), jnp.array(0.5), ("offset",))
    found = nn.train(
        {"inner": [line], "label": "text"},
        DATA,
        loss=lambda model, batch: model["inner"][0].loss(batch),
        optimiser=optax.adamw(0.1, weight_decay=0.01),
    ).model
    assert found["inner"][0].offset == 0.5
    assert found["inner"][0].slope > 2.5


def test_a_line_search():
    found = nn.train(START, DATA, optimiser=optax.lbfgs(), epochs=8).model
    assert_allclose([found.slope, found.offset], [3, 1])


def test_complex_weights():
    def loss(z, targets):
        return jnp.mean(abs(z - targets) ** 2)

    found = nn.train(jnp.array(0j), [1 + 2j], loss=loss, optimiser=SGD)
    assert_allclose(found.model, 1 + 2j)


def test_a_failure_keeps_the_last_model_with_a_finite_loss():
    def loss(model, batch):
        return jnp.where(model.offset < 0.5, model.loss(batch), jnp.nan)

    with pytest.raises(nn.TrainingError, match="in epoch 5.*learning rate") as caught:
        nn.train(START, DATA, loss=loss, optimiser=SGD, epochs=10**6)
    returned = nn.train(START, DATA, loss=loss, optimiser=SGD, throw=False)
    for found in (caught.value.training, returned):
        assert_allclose(found.model.offset, descended(0.1, 3)[1])
        assert (found.ok, found.epochs) == (False, 4)
        assert_array_equal(np.isnan(found.losses[:6]), [0, 0, 0, 0, 1, 1])


def test_an_infinite_gradient_is_a_failure():
    with pytest.raises(nn.TrainingError) as caught:
        nn.train(jnp.array(0.0), X, loss=lambda w, batch: jnp.sqrt(w))
    assert caught.value.training.model == 0


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit])
def test_one_failed_member_spares_the_others(wrap):
    with pytest.warns(nn.TrainingWarning, match="That member stopped"):
        found = jax.block_until_ready(
            wrap(jax.vmap(at_rate))(jnp.array([0.1, 1e30, 0.2]))
        )
    assert_array_equal(found.ok, [True, False, True])
    assert_allclose(found.model.slope[::2], descended(np.array([0.1, 0.2]), 20)[0])
    assert np.isfinite(found.model.slope[1])


def test_seeds_and_orders_train_at_once():
    def fit(key, alpha):
        model = nn.FractionalMLP(1, 1, 4, activation=nn.RLFSigmoid(alpha), key=key)
        return nn.train(model, DATA, epochs=3, batch_size=5, key=key)

    keys, orders = jax.random.split(jax.random.key(0)), jnp.array([0.2, 0.6])
    together = jax.vmap(fit)(keys, orders)
    assert_allclose(together.losses[1], fit(keys[1], orders[1]).losses)
    assert len(together.plot().lines) == 2


@pytest.mark.parametrize("rates", [np.array(0.01), np.array([0.01, 0.02])])
def test_ctrl_c_keeps_the_finished_epochs(monkeypatch, rates):
    calls = []

    def update(bar, count):
        calls.append(count)
        if len(calls) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(tqdm, "update", update)
    with pytest.raises(KeyboardInterrupt) as caught:
        jnp.vectorize(lambda rate: at_rate(rate, 10**5).ok)(rates)
    found = caught.value.training
    assert_array_equal(found.epochs, sum(calls))
    assert_allclose(found.model.slope, descended(rates, sum(calls))[0])


def test_an_error_in_the_loss_keeps_the_finished_epochs():
    def loss(model, batch):
        # The offset passes 0.3 in the second step, and takes this order out of range.
        return model.loss(batch) + nn.rlf_sigmoid(-1e3, model.offset + 0.7)

    with pytest.raises(Exception, match="alpha must lie") as caught:
        nn.train(START, DATA, loss=loss, optimiser=SGD)
    found = caught.value.training
    assert found.epochs >= 1
    assert_allclose(found.model.offset, descended(0.1, found.epochs)[1])


def test_members_compile_the_loop_once(caplog):
    def fit(slope):
        return nn.train(Line(slope, START.offset), DATA, epochs=3).model

    with jax.log_compiles():
        jax.vmap(fit)(jnp.ones(7))
    assert caplog.text.count("Compiling jit(_iterations)") == 1


def test_more_epochs_do_not_compile_the_loop_again(compilations):
    for epochs in (3, 700):
        nn.train(START, DATA, loss=lambda model, x: model.loss(x), epochs=epochs)
    assert compilations.count("jit(_iterations)") == 1


def test_forms_of_data():
    pandas = pytest.importorskip("pandas")
    x, y = np.arange(4), np.array([1, 0, 5, 2])
    expected = nn.train(START, (1.0 * x, 1.0 * y), epochs=3).losses
    for form in (np.ndarray.tolist, np.float32, np.asarray, pandas.Series):
        found = nn.train(START, (form(x), form(y)), epochs=np.int64(3))
        assert_allclose(found.losses, expected)


def mean_product(model, batch):
    return jnp.mean(model * batch)


def test_integers_too_large_for_32_bits():
    with jax.enable_x64(False):
        counts = np.array([1, 2, 3, 8]) * 10**9
        found = nn.train(jnp.ones(()), counts, loss=mean_product, epochs=1)
    assert_allclose(found.losses, 3.5e9)


def test_validation_columns_are_matched_by_name():
    data = pytest.importorskip("pandas").DataFrame({"a": [1.0], "b": [5.0]})
    options = {"loss": mean_product, "optimiser": optax.sgd(0), "epochs": 1}
    found = nn.train(jnp.eye(1, 2), data, validation=data[["b", "a"]], **options)
    assert_allclose(found.validation_losses, 0.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": (X, X[1:])}, r"shared leading axis.*\(20,\).*\(19,\)"),
        ({"data": (X[:0], X[:0])}, "at least one row"),
        ({"validation": 0.2}, "validation must hold arrays"),
        ({"data": (["a"], [1])}, "must be a number"),
        ({"epochs": 0}, "epochs must be a whole number"),
        ({"epochs": 10**14}, "history"),
        ({"batch_size": 0.5}, "batch_size must be a whole number"),
        ({"optimiser": optax.adam}, r"optax.adam\(1e-3\)"),
        ({"key": 0}, r"jax.random.key\(0\)"),
        ({"loss": "mse"}, r"loss\(model, batch\)"),
        ({"loss": lambda model, x, y: 0}, r"loss\(model, batch\)"),
        ({"loss": lambda model, batch: batch[0]}, "mean over the batch"),
        ({"model": jnp.ones(2)}, "Pass loss="),
        ({"model": Line(0.0, 0.0)}, "nothing to train"),
        ({"model": Line(X, X, ("ofset",))}, "frozen_fields"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        nn.train(**{"model": START, "data": DATA} | options)
