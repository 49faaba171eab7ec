"""The NARX observer: tracking, the weight laws, its gain and its inputs."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import solve_ivp

import fracjax as fj

pytestmark = pytest.mark.slow

KEY = jax.random.key(0)
TS = np.linspace(0, 2, 41)
YS = np.stack([np.cos(TS), np.sin(TS)], 1)
TURN = np.array([[0, -1], [1, 0]])


def observer(A=TURN, order=0.8, gain=4, dt=0.01, **options):
    options = {"hidden": (4,), "names": ("u", "v"), "key": KEY} | options
    return fj.nn.NARXObserver(A, order, gain, dt, **options)


def with_weights(model):
    weight = jax.random.normal(KEY, model.network.weight.shape)
    return eqx.tree_at(lambda m: m.network.weight, model, weight)


def test_the_error_of_a_linear_plant_is_mittag_leffler():
    ts, orders = np.linspace(0, 2, 2001), np.array([0.7, 0.9])
    ys = fj.mittag_leffler(-(ts[:, None] ** orders), orders[None])
    run = observer([-1, -1], orders, [2, 3], 0.001).track(ts, ys, y0=0)
    rates = np.array([3, 4])
    expected = fj.mittag_leffler(-rates * ts[:, None] ** orders, orders[None])
    assert_allclose(ys - run.ys, expected, atol=2e-4)
    assert run.names == ("u", "v")


def test_a_forecast_keeps_the_memory_and_counts_from_the_first_time():
    ts = np.linspace(0, 2, 401)
    model = fj.nn.NARXObserver(-1, 0.8, 4, 0.001, key=KEY)
    run = model.forecast(5 + ts, fj.mittag_leffler(-(ts**0.8), 0.8), 9)
    assert (run.ts[0], run.ts[-1], len(run.ts)) == (7, 9, 2001)
    expected = fj.mittag_leffler(-((run.ts - 5) ** 0.8), 0.8)
    assert_allclose(run.ys[:, 0], expected, atol=1e-4)


def test_the_integer_law_with_one_component_measured_agrees_with_scipy():
    model = observer(order=1, gain=[3, -1], dt=0.001, measured="u")
    gain, selection = np.array([[3], [-1]]), np.array([[1, 0]])
    inverse = np.linalg.inv(TURN - gain @ selection)
    (layer,) = model.network.hidden
    W, b = np.asarray(layer.weight), np.asarray(layer.bias)

    def field(t, state):
        y, X = state[:2], state[2:].reshape(2, 4)
        error, sigma = np.sin(3 * t) - y[:1], np.tanh(W @ y + b)
        dX = -20 * np.outer((selection @ inverse).T @ error, sigma) - abs(error) * X
        return np.append(TURN @ y + X @ sigma + gain @ error, dX)

    ts = np.linspace(0, 2, 401)
    expected = solve_ivp(field, (0, 2), np.zeros(10), t_eval=ts, rtol=1e-9, atol=1e-11)
    run = model.adapt(ts, np.sin(3 * ts), law="integer", rate=20, leak=1)
    assert_allclose(run.ys, expected.y[:2].T, atol=2e-5)


@pytest.mark.parametrize(("law", "order"), [("fractional", 0.7), ("integer", 1)])
def test_without_a_network_the_law_is_an_integrator_of_its_order(law, order):
    def by_hand(t, state, args):
        y, x = state
        return [-y + x + 4 * (1 - y), 10 / 5 * (1 - y)]

    expected = fj.solve(fj.System(by_hand, [0, 0], [0.7, order]), 2, 0.01, ts=TS)
    model = fj.nn.NARXObserver(-1, 0.7, 4, 0.01, hidden=(), key=KEY)
    run = model.adapt(TS, np.ones(41), y0=0, law=law, rate=10, leak=0)
    assert_allclose(run.ys[:, 0], expected.ys[:, 0], atol=1e-10)


def test_the_network_sees_the_delayed_estimates():
    model = with_weights(observer(delays=[0.1, 0.35], known=lambda t, y: t * y))

    def by_hand(t, y, y_lag, args):
        error = jnp.stack([t, 1 - t]) - y
        return TURN @ y + model.g(y, y_lag) + t * y + 4 * error

    expected = fj.solve(fj.System(by_hand, [0, 1], 0.8, delay=[0.1, 0.35]), 2, 0.01)
    ramps = np.stack([expected.ts, 1 - expected.ts], 1)
    assert_allclose(model.track(expected.ts, ramps).ys, expected.ys, atol=1e-10)
    frozen = model.adapt(expected.ts, ramps, rate=0)
    assert_allclose(frozen.ys, expected.ys, atol=1e-10)


def test_the_default_law_beats_the_gain_alone_on_a_nonlinear_plant():
    plant = fj.solve(fj.systems.brusselator(), 30, 0.01)
    model = observer([-4, 0], fj.systems.brusselator().order, 10, hidden=(5, 5))
    adapted, tracked = (
        np.mean((run(plant.ts, plant.ys).ys - plant.ys) ** 2)
        for run in (model.adapt, model.track)
    )
    assert adapted < tracked / 2


def test_an_unmeasured_component_is_recovered():
    ts = np.linspace(0, 15, 301)
    run = observer(order=1, gain=[4, -3], measured=0).track(ts, np.sin(ts))
    assert_allclose(run.ys[-50:, 1], -np.cos(ts[-50:]), atol=1e-3)


def test_sparse_samples_are_not_joined_by_chords():
    ts = np.arange(0, 6.1, 0.3)
    curve = observer(measured=0).system(ts, np.sin(ts)).args["measurements"]
    between = ts[1:-2] + 0.15
    # A chord would miss by 0.3² / 8 = 0.011.
    assert_allclose(jax.vmap(curve)(between)[:, 0], np.sin(between), atol=3e-4)


@pytest.mark.parametrize(
    ("order", "stable"),
    [(0.7, True), (0.9, False), ([0.95, 0.5], True), ([0.99, 0.8], False)],
)
def test_matignons_condition_depends_on_the_orders(order, stable):
    # The eigenvalues 1 ± 3i of A − gain lie at the angle 0.795 π/2.
    A = 3 * TURN + 2 * np.eye(2)
    error = fj.System(lambda t, e, args: (A - np.eye(2)) @ e, [1, 0], order)
    assert (abs(fj.solve(error, 30, 0.01).ys[-1]).max() < 1) == stable
    if stable:
        assert observer(A, order, 1).measured == ("u", "v")
    else:
        with pytest.raises(ValueError, match="unstable"):
            observer(A, order, 1)


def test_a_traced_gain_is_checked_too():
    @jax.jit
    @jax.vmap
    def last(gain):
        return observer([1, 1], gain=gain).track(TS, YS).ys[-1]

    expected = observer([1, 1], gain=3).track(TS, YS).ys[-1]
    assert_allclose(last(jnp.array([2.0, 3.0]))[1], expected)
    with pytest.raises(Exception, match="unstable"):
        last(jnp.array([2.0, 0.5])).block_until_ready()


def test_gradients_agree_with_differences():
    @jax.jit
    def cost(x):
        model = observer(order=x[0], gain=x[1], delays=[0.1])
        return model.adapt(TS, x[2] * YS, rate=x[3], leak=1).ys[-1].sum()

    x = np.array([0.8, 4, 1, 5])
    expected = [(cost(x + d) - cost(x - d)) / 2e-6 for d in 1e-6 * np.eye(4)]
    assert_allclose(jax.grad(cost)(x), expected, rtol=1e-5)


def test_it_saves_and_loads(tmp_path):
    model = with_weights(observer(order=0.6, gain=5))
    eqx.tree_serialise_leaves(tmp_path / "observer.eqx", model)
    like = observer(key=jax.random.key(1))
    loaded = eqx.tree_deserialise_leaves(tmp_path / "observer.eqx", like)
    assert_array_equal(loaded.track(TS, YS).ys, model.track(TS, YS).ys)


def test_lists_frames_and_shuffled_rows_give_the_same_estimate():
    model, rows = observer(), np.random.default_rng(0).permutation(41)
    expected = model.track(TS, YS).ys
    frame = pd.DataFrame({"v": YS[:, 1], "note": "x", "t": TS, "u": YS[:, 0]})
    assert_array_equal(model.track(TS.tolist(), YS.tolist()).ys, expected)
    assert_array_equal(model.track(frame["t"], frame).ys, expected)
    assert_array_equal(model.records(TS, [frame, frame[["v", "u"]]]).ys, [YS, YS])
    assert_array_equal(model.track(TS, dict(frame)).ys, expected)
    assert_array_equal(model.track(TS, pd.DataFrame(YS)).ys, expected)
    assert_allclose(model.track(TS[rows], YS[rows]).ys, expected[rows])


def test_gaps_in_each_column_are_samples_left_out():
    # Uncoupled, so that each component depends on its own column alone.
    model, gaps = observer([-1, -2]), np.random.default_rng(0).random((41, 2)) < 0.4
    gaps[[0, -1]] = False
    frame = pd.DataFrame(YS).mask(gaps).convert_dtypes()  # Holds pd.NA.
    estimate = model.track(TS, frame).ys
    for column, seen in enumerate(~gaps.T):
        expected = model.track(TS[seen], YS[seen]).ys
        assert_allclose(estimate[seen, column], expected[:, column], atol=1e-12)


def test_each_sensor_may_have_rows_of_its_own():
    rows = np.concatenate([YS * [[1, np.nan]], YS * [[np.nan, 1]]])
    estimate = observer().track(np.tile(TS, 2), rows).ys
    assert_allclose(estimate[:41], observer().track(TS, YS).ys, atol=1e-12)


def test_the_model_runs_free_before_a_first_sample_and_after_a_last():
    model, ys = observer([-1, -1], order=1), np.ones((41, 2))
    ys[:20, 0] = ys[21:, 1] = np.nan
    early, late = model.track(TS, ys).ys.T
    assert_allclose(early[:20], np.exp(-TS[:20]), rtol=1e-4)
    assert_allclose(late[22:], late[22] * np.exp(TS[22] - TS[22:]), rtol=1e-4)


def test_weights_that_follow_noise_are_no_instability_but_a_wild_rate_is():
    ts, model = np.linspace(0, 10, 201), observer([0, 0], 0.7, 5, 0.02, hidden=16)
    ys = ts[None, :, None] / 10 + np.random.default_rng(0).normal(0, 0.01, (20, 201, 2))
    results = jax.vmap(lambda ys, rate: model.adapt(ts, ys, rate=rate, throw=False))
    assert results(ys, np.full(20, 100.0)).ok.all()
    assert not results(ys, np.full(20, 5e3)).ok.any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"A": np.ones((2, 3))}, "square"),
        ({"A": [1, np.nan]}, "finite"),
        ({"A": fj.systems.cancer()}, "its linear part"),
        ({"gain": -10}, "K = −10 I is gain=10"),
        ({"gain": 0, "order": 1}, "unstable"),
        ({"gain": [1, 2, 3]}, "2 by 2"),
        ({"A": [1, 1], "measured": "u"}, "No gain helps"),
        ({"A": [0, 0], "measured": "u"}, "No gain helps"),
        ({"measured": "w"}, "'u', 'v'"),
        ({"measured": [0, "u"]}, "once"),
        ({"order": 2.5}, r"\(0, 2\)"),
        ({"order": [0.5] * 3}, "2 components"),
        ({"order": fj.VariableOrder(lambda t: 0.9)}, "nominal"),
        ({"names": ["u", "u"]}, "name of its own"),
        ({"hidden": (4, 0)}, "hidden"),
        ({"dt": 0}, "dt must be positive"),
        ({"delays": [-1]}, "delays must be positive"),
        ({"known": lambda t, y, args: y}, r"known\(t, y\)"),
        ({"key": 0}, "jax.random.key"),
    ],
)
def test_bad_observers_are_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        observer(**options)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda m: m.track(TS, YS.T), r"must have shape \(41, 2\)"),
        (lambda m: m.track(TS, YS[:, 0]), "measuring"),
        (lambda m: m.track(TS[:1], YS[:1]), "two or more"),
        (lambda m: m.track(np.where(TS > 1, np.nan, TS), YS), "Leave those rows"),
        (lambda m: m.track(TS, np.where(YS > 0.99, np.inf, YS)), "NaN for a gap"),
        (lambda m: m.track(TS, YS * [[1, np.nan]]), "0 samples.*measuring"),
        (lambda m: m.track(pd.date_range("2020", periods=41), YS), "dates - dates"),
        (lambda m: m.track(TS, pd.DataFrame(YS, columns=["v", "x"])), "only in part"),
        (lambda m: m.track(TS, YS, y0=[1, 2, 3]), "all 2 components"),
        (lambda m: m.track(TS + 1e15, YS), "too coarse"),
        (lambda m: eqx.filter_jit(m.track)(TS, YS), "close over"),
        (lambda m: m.adapt(TS, YS, law="caputo"), "'fractional' or 'integer'"),
        (lambda m: m.adapt(TS, YS, rate=-1), "not negative"),
        (lambda m: m.forecast(TS, YS, 1.5), "not a duration"),
        (lambda m: m.fit(TS, YS, horizon=3), "last 2"),
        (lambda m: m.g([1, 2, 3]), "all 2"),
        (lambda m: fj.nn.train(m, (TS, YS)), "observer.records"),
    ],
)
def test_bad_requests_are_refused(use, message):
    with pytest.raises((ValueError, TypeError), match=message):
        use(observer())


def test_a_step_too_long_for_the_gain_is_reported_before_training():
    with pytest.raises(fj.SolveError, match="smaller step"):
        observer(gain=500).fit(TS, YS)
    assert not observer(gain=500).track(TS, YS, throw=False).ok


def test_an_implicit_solver_takes_a_stiff_gain():
    run = observer(gain=500, solver=fj.Trapezoid()).track(TS, YS)
    assert_allclose(run.ys, YS, atol=0.01)


@pytest.mark.parametrize("unit", [1e-3, 1e5])
def test_the_default_law_follows_the_unit_of_the_data(unit):
    # Without hidden layers nothing else in the equation has a scale.
    model = observer(hidden=())
    expected = model.adapt(TS, YS + 1).ys
    assert_allclose(model.adapt(TS, unit * (YS + 1)).ys / unit, expected, atol=1e-10)


def test_joined_records_are_each_tracked_at_their_own_times():
    model, uneven = observer(), TS**2 / 2
    parts = [model.records(ts, np.stack([np.cos(ts), ts], 1)) for ts in (TS, uneven)]
    joined = jax.tree.map(lambda *rows: jnp.concatenate(rows), *parts)
    assert_allclose(model.loss(joined), np.mean([model.loss(x) for x in parts]))
