"""Sweeps on several devices and hosts, their memory, and their interruption."""

import contextlib
import signal
import socket
import subprocess
import sys
import threading
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scale_cases
from numpy.testing import assert_allclose, assert_array_equal
from problems import relaxation

import fracjax as fj
from fracjax._memory.grid import fresh_grid
from fracjax._output import progress
from fracjax._sweep import chunks
from fracjax._sweep.sweep import _run_chunk

pytestmark = pytest.mark.slow

TIMEOUT = 300


@pytest.fixture(scope="module")
def on_one_device():
    return scale_cases.decay() + scale_cases.diagram()


def run_processes(*argument_lists):
    with contextlib.ExitStack() as stack:
        processes = []
        for arguments in argument_lists:
            command = [sys.executable, scale_cases.__file__, *map(str, arguments)]
            processes.append(stack.enter_context(subprocess.Popen(command)))
            stack.callback(processes[-1].kill)
        for process in processes:
            assert process.wait(TIMEOUT) == 0


def assert_holds(path, expected):
    with np.load(path) as arrays:
        for array, wanted in zip(arrays.values(), expected, strict=True):
            assert_allclose(array, wanted, rtol=1e-9, strict=True)


def test_several_devices(tmp_path, on_one_device):
    run_processes([tmp_path, 3])
    assert_holds(tmp_path / "result0.npz", on_one_device)


def test_two_hosts_with_their_own_disks(tmp_path, on_one_device):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    run_processes(*([tmp_path, 2, rank, port] for rank in range(2)))
    for rank in range(2):
        assert_holds(tmp_path / f"result{rank}.npz", on_one_device)


def test_failed_members_hold_minus_one_in_integers(on_one_device):
    _, maxima, count, *_ = on_one_device
    assert_array_equal(count[:, -1], -1)
    assert (count[:, :-1] >= 0).all()
    assert np.isnan(maxima[:, -1]).all()


def test_chunks_shrink_to_fit_the_device(monkeypatch):
    monkeypatch.setattr(chunks, "device_memory", lambda: 10**9)
    monkeypatch.setattr(chunks, "_core_count", lambda: 2)
    widths = [chunks.lane_count(10**5, 3, size) for size in (10**3, 10**7, 10**10)]
    assert widths == [64, 12, 1]


def test_a_chunk_takes_no_more_memory_for_more_steps():
    def working_bytes(t1):
        system = fj.systems.chua()
        grid = fresh_grid(0, t1, 0.05, system.max_delay).as_arrays()
        settings = system, fj.PECE(), grid, fj.measures.Maxima(), True, None
        lowered = _run_chunk.lower({"order": jnp.full(64, 0.9)}, *settings)
        return lowered.compile().compiled.memory_analysis().temp_size_in_bytes

    assert working_bytes(1e6) < 2 * working_bytes(1e3)


def test_100_000_members_take_little_more_than_their_output():
    def run(count):
        over = {"order": np.linspace(0.5, 1, count), "args": np.linspace(-1, 0, 1000)}
        return fj.bifurcation(relaxation(), over, 1, 0.125, keep=32, progress=False)

    run(8)  # Compiles.
    tracemalloc.start()
    try:
        diagram = run(100)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert diagram.ok.all()
    assert peak < 1.3 * diagram.values.maxima.nbytes


@pytest.fixture(autouse=True)
def _ctrl_c_interrupts():
    """A shell starts a background job with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def ctrl_c():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


def test_ctrl_c_neither_waits_nor_runs_the_queue(monkeypatch):
    started, ended, release = [], [], threading.Event()

    def run(chunk):
        started.append(threading.current_thread())
        ctrl_c()
        ended.append(release.wait(TIMEOUT))

    monkeypatch.setattr(chunks, "worker_count", lambda: 1)
    with pytest.raises(KeyboardInterrupt):
        chunks.run_chunks(run, {"a": np.ones(80)}, np.arange(80), 8, print)
    assert not ended
    release.set()
    started[0].join(TIMEOUT)
    assert len(started) == 1


def test_ctrl_c_hands_over_the_finished_members(monkeypatch):
    over = {"args": np.linspace(-1, 0, 30)}
    monkeypatch.setattr("fracjax._jax.batching._CPU_MEMBERS", 8)
    whole = fj.sweep(relaxation(), over, 1, 0.1)
    monkeypatch.setattr(
        progress.Progress, "finish_chunk", lambda *_: signal.raise_signal(signal.SIGINT)
    )
    with pytest.raises(KeyboardInterrupt, match="8 of 30 members") as caught:
        fj.sweep(relaxation(), over, 1, 0.1)
    partial = caught.value.sweep
    assert partial.result.tolist() == 8 * [0] + 22 * [-1]
    assert_array_equal(partial.values, np.where(partial.ok, whole.values, np.nan))


def test_ctrl_c_ends_a_long_chunk_quietly(monkeypatch, caplog):
    shares, release = [], threading.Event()

    def interrupt(bar, share):
        shares.append(share)
        ctrl_c()
        release.wait(TIMEOUT)

    monkeypatch.setattr(progress, "_LONG_CHUNK", 0)
    monkeypatch.setattr(progress.Progress, "_advance", interrupt)
    before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        fj.sweep(relaxation(), {"order": [0.5]}, 100, 1e-3, progress=False)
    release.set()
    for thread in set(threading.enumerate()) - before:
        if not thread.daemon:
            thread.join(TIMEOUT)
    jax.effects_barrier()
    assert sum(shares) < 0.5
    assert not caplog.records
