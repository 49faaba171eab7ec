"""Resuming a sweep from its directory."""

import json
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import stored_sweeps
from numpy.testing import assert_allclose, assert_array_equal
from stored_sweeps import LEVELS, WITH_FUNCTIONS
from sweep_cases import relax

import fracjax as fj
from fracjax._sweep.fingerprint import difference, fingerprint
from fracjax._sweep.request import prepare, read_axes
from fracjax._sweep.store import Store

FORMAT_1 = Path(__file__).parent / "sweep_format_1"
KINDS = FORMAT_1.with_name("sweep_format_1_kinds")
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

    def record(store, chunk, columns):
        save(store, chunk, columns)
        members.extend(chunk.tolist())

    monkeypatch.setattr(Store, "save", record)
    return members


@pytest.mark.core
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


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param("multi_term", marks=pytest.mark.core),
        pytest.param("functions", marks=pytest.mark.slow),
    ],
)
def test_other_kinds_of_sweep_in_format_1_load_and_resume(kind, tmp_path, saved):
    call = getattr(stored_sweeps, kind)
    directory = Path(shutil.copytree(KINDS / kind, tmp_path / kind))
    loaded = call(directory)
    assert loaded.ok.all()
    assert not saved
    (directory / "chunk-000000008.npz").unlink()
    resumed = call(directory)
    assert saved == list(range(8, 12))
    for old, new in zip(
        *map(jax.tree.leaves, (loaded.values, resumed.values)), strict=True
    ):
        assert_allclose(new, old, rtol=1e-9, strict=True)


def test_a_sweep_resumes_after_a_full_disk(tmp_path, monkeypatch, saved):
    def run(directory):
        with jax.enable_x64(False):
            return relax(np.linspace(-1, 0, 10), directory=directory)

    def save_once(*inputs, save=Store.save):
        if saved:
            raise OSError("No space left on device")
        save(*inputs)

    with monkeypatch.context() as patch:
        patch.setattr(Store, "save", save_once)
        with pytest.raises(OSError, match="No space") as caught:
            run(tmp_path)
    partial, resumed = caught.value.sweep, run(tmp_path)
    assert saved == list(range(20))
    assert partial.ok.sum() == 16
    assert_array_equal(resumed.values[:8], partial.values[:8])
    assert_allclose(resumed.values[:, 1], np.exp(np.linspace(-1, 0, 10)), atol=1e-5)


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


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted({*LEVELS} - {"measure"}))
def test_an_edit_to_any_function_of_the_system_shows(monkeypatch, name):
    def taken():
        request = prepare(WITH_FUNCTIONS, 0, 4, 0.05, None, fj.measures.Final())
        return fingerprint(request, read_axes({"y0": [1, 2]}))

    before = taken()
    monkeypatch.setitem(LEVELS, name, 0.3 if name == "region" else 0.501)
    assert f"{name} computed other values" in difference(before, taken())


@pytest.mark.slow
def test_an_edit_to_a_measures_function_is_refused(tmp_path, monkeypatch):
    directory = Path(shutil.copytree(KINDS / "functions", tmp_path / "sweep"))
    monkeypatch.setitem(LEVELS, "measure", 0.501)
    assert_refused(directory, "measure computed other", stored_sweeps.functions)


@pytest.mark.slow
def test_a_directory_has_the_current_globals_even_where_no_probe_falls(
    tmp_path, expected
):
    level, pulse = [0.25], [0.5]

    def f(t, y, args):
        return decay(level[0])(t, y, args) + pulse[0] * (abs(t - 1.01) < 1e-9)

    assert_allclose(run(None, f).values, expected)
    level[0] = 0.5
    assert (run(tmp_path, f).values > expected + 0.01).all()
    pulse[0] = 0.501
    assert_refused(tmp_path, "other numbers", f=f)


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


def test_a_chunk_of_another_sweep_is_refused(stored):
    shutil.copy(KINDS / "multi_term" / "chunk-000000000.npz", stored)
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
