"""Resuming a sweep from its directory."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fracjax as fj
from fracjax._sweep.store import Store

pytestmark = pytest.mark.slow

FORMAT_1 = Path(__file__).parent / "sweep_format_1"
RATES = np.linspace(0.5, 2, 40)


def decay(level=0.25):
    return lambda t, y, args: level * jnp.sin(t) - args["k"] * y


def run(directory, f=None, **changes):
    system = fj.System(f or decay(), 1.0, 0.8, {"k": 1.0, "spare": 0.0})
    call = {"system": system, "over": {"k": RATES}, "t1": 2, "dt": 0.05}
    return fj.sweep(**call | changes, directory=directory)


def contents(directory):
    return {p.name: (p.read_bytes(), p.stat().st_mtime_ns) for p in directory.iterdir()}


def assert_refused(directory, message, call=run, **changes):
    before = contents(directory)
    with pytest.raises(ValueError, match=message):
        call(directory, **changes)
    assert contents(directory) == before


@pytest.fixture(scope="module")
def expected():
    return run(None).values


@pytest.fixture
def stored(tmp_path):
    """The sweep of `run`, finished in five chunks of eight."""
    return Path(shutil.copytree(FORMAT_1, tmp_path / "sweep"))


@pytest.fixture
def saved(monkeypatch):
    """The members that are computed and stored from now on."""
    members, save = [], Store.save

    def record(store, own, columns):
        save(store, own, columns)
        members.extend(own.tolist())

    monkeypatch.setattr(Store, "save", record)
    return members


def test_format_1_loads_without_running(stored, saved, expected):
    before = contents(stored)
    grid = run(str(stored))
    assert_allclose(grid.values, expected, rtol=1e-9)
    assert grid.ok.all()
    assert not saved
    assert contents(stored) == before


def test_only_lost_and_broken_chunks_are_computed_again(stored, saved, expected):
    first, _, third, fourth, _ = sorted(stored.glob("chunk-*"))
    first.rename(f"{first}.partial")
    third.write_bytes(third.read_bytes()[:700])
    with np.load(fourth) as arrays:
        value = arrays["values_0"][3].tobytes()
    fourth.write_bytes(fourth.read_bytes().replace(value, bytes(8)))
    (stored / "notes.txt").write_text("mine")
    assert_allclose(run(stored).values, expected, rtol=1e-9)
    assert saved == [*range(8), *range(16, 32)]
    assert not list(stored.glob("*.partial"))
    assert (stored / "notes.txt").read_text() == "mine"


KILLED = """
import os, signal, sys, jax
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_num_cpu_devices", 3)
from test_store import Store, run
def save(*inputs, save=Store.save):
    save(*inputs)
    os.kill(os.getpid(), signal.SIGKILL)
Store.save = save
from fracjax._jax import batching
batching._CPU_MEMBERS = 5
run(sys.argv[1])
"""


def test_resumes_after_a_kill_on_other_devices(tmp_path, saved, expected):
    directory = tmp_path / "new" / "sweep"
    command = [sys.executable, "-c", KILLED, directory]
    assert subprocess.run(command, cwd=FORMAT_1.parent, timeout=300).returncode == -9
    assert_allclose(run(directory).values, expected, rtol=1e-12)
    assert saved == list(range(15, 40))


def test_bifurcation_resumes_after_a_full_disk(tmp_path, monkeypatch, saved):
    def diagram(directory):
        over = {"order": np.linspace(0.9, 1, 20)}
        with jax.enable_x64(False):
            system = fj.systems.hopfield()
            return fj.bifurcation(system, over, 40, 0.1, directory=directory)

    def save_once(*inputs, save=Store.save):
        if saved:
            raise OSError("No space left on device")
        save(*inputs)

    monkeypatch.setattr("fracjax._jax.batching._CPU_MEMBERS", 8)
    with monkeypatch.context() as patch:
        patch.setattr(Store, "save", save_once)
        with pytest.raises(OSError, match="No space") as caught:
            diagram(tmp_path)
    partial, resumed = caught.value.sweep, diagram(tmp_path)
    assert saved == list(range(20))
    assert partial.ok.sum() == 16
    assert_array_equal(resumed.values.maxima[:16], partial.values.maxima[:16])
    assert_array_equal(resumed.count[:16], partial.values.count[:16])
    assert (resumed.count > 0).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"over": {"k": RATES + 1e-12}}, r"over\['k'\] was"),
        ({"over": {"spare": RATES}}, "names in over"),
        ({"t1": 3}, "t1 was 2. and is now 3."),
        ({"dt": 0.04}, "dt was"),
        ({"solver": fj.GrunwaldLetnikov()}, "solver was PECE"),
        ({"measure": fj.measures.Maxima()}, "measure was Final"),
        ({"system": fj.System(decay(), 1, 0.8, {"k": 1, "spare": 1})}, "spare"),
        ({"f": decay(0.2500001)}, "its f computed other values"),
        ({"f": lambda t, y, args: 0.25 * jnp.cos(t) - args["k"] * y}, "its f computed"),
    ],
)
def test_another_sweep_is_refused(stored, changes, message):
    assert_refused(stored, f"another sweep.*{message}", **changes)


def test_another_precision_is_refused(stored):
    with jax.enable_x64(False):
        assert_refused(stored, "precision was float64 and is now float32")


LEVELS = dict.fromkeys(["delay", "history", "jump", "when", "measure", "pulse"], 0.5)


def run_with_functions(directory):
    """Its functions stay the same objects, and read `LEVELS` when they are traced."""
    return fj.sweep(
        WITH_FUNCTIONS, {"y0": [1, 2]}, 4, 0.05, measure=SIGNAL, directory=directory
    )


SIGNAL = fj.measures.Maxima(lambda y: LEVELS["measure"] * y, transient=3.5)
WITH_FUNCTIONS = fj.System(
    lambda t, y, lag, _: jnp.where(abs(t - 1) < 1e-9, LEVELS["pulse"], -lag),
    y0=1,
    order=0.9,
    delay=lambda t: LEVELS["delay"] + t / 10,
    history=lambda t: jnp.cos(LEVELS["history"] * t),
    reset=fj.Reset(
        lambda t, y, _: LEVELS["jump"] + y, when=lambda t, y, _: LEVELS["when"] - y
    ),
)


@pytest.fixture(scope="module")
def with_functions(tmp_path_factory):
    directory = tmp_path_factory.mktemp("functions")
    run_with_functions(directory)
    return directory


@pytest.mark.parametrize("name", LEVELS)
def test_an_edit_to_any_function_is_refused(with_functions, monkeypatch, name):
    monkeypatch.setitem(LEVELS, name, 0.501)
    message = "other numbers" if name == "pulse" else f"{name} computed other values"
    assert_refused(with_functions, message, run_with_functions)


def test_a_new_directory_gets_the_current_value_of_a_global(tmp_path):
    level = [0.25]

    def f(t, y, args):
        return decay(level[0])(t, y, args)

    old, level[0] = run(None, f).values, 0.5
    assert (run(tmp_path, f).values > old + 0.01).all()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("sweep.json", None, "but no sweep"),
        ("sweep.json", '{"kind": "fracj', "broken, or not a sweep's"),
        ("sweep.json", '{"kind": "fracjax sweep", "format": 2}', "format 2.*Upgrade"),
        ("fingerprint.npz", "PK", "lost or broken"),
    ],
)
def test_an_unreadable_directory_is_refused(stored, name, text, message):
    (stored / name).unlink()
    if text is not None:
        (stored / name).write_text(text)
    assert_refused(stored, message)


def test_a_chunk_of_another_sweep_is_refused(stored, with_functions):
    shutil.copy(next(with_functions.glob("chunk-*")), stored)
    assert_refused(stored, "that another sweep wrote")


def test_a_sweep_stopped_at_its_first_file_starts_again(tmp_path, expected):
    shutil.copy(FORMAT_1 / "sweep.json", tmp_path)
    (tmp_path / "fingerprint.npz.partial").write_text("PK")
    assert_allclose(run(tmp_path).values, expected, rtol=1e-12)
    assert json.loads((tmp_path / "sweep.json").read_text())["format"] == 1


def test_directory_must_name_a_folder(tmp_path):
    with pytest.raises(TypeError, match="directory must be a path"):
        run(True)
    (tmp_path / "data").write_text("mine")
    assert_refused(tmp_path, "is a file", lambda folder: run(folder / "data"))
