"""Sweeps on several devices and hosts, their memory, and their interruption."""

import contextlib
import signal
import socket
import subprocess
import sys
import threading
import tracemalloc

import jax
import numpy as np
import pytest
import scale_cases
from numpy.testing import assert_allclose, assert_array_equal
from problems import relaxation
from sweep_cases import long_sweep, relax

import fracjax as fj
from fracjax._jax import batching
from fracjax._output import progress
from fracjax._sweep import chunks
from fracjax._sweep.request import prepare
from fracjax._sweep.store import Store

TIMEOUT = 300


def run_processes(*argument_lists):
    with contextlib.ExitStack() as stack:
        processes = []
        for arguments in argument_lists:
            command = [sys.executable, scale_cases.__file__, *map(str, arguments)]
            processes.append(stack.enter_context(subprocess.Popen(command)))
            stack.callback(processes[-1].kill)
        return [process.wait(TIMEOUT) for process in processes]


def assert_holds(path, expected):
    with np.load(path) as arrays:
        for array, wanted in zip(arrays.values(), expected, strict=True):
            assert_allclose(array, wanted, rtol=1e-9, strict=True)


@pytest.mark.slow
def test_several_devices_and_resuming_on_one_after_a_kill(tmp_path, monkeypatch):
    assert run_processes([tmp_path, 3]) == [-signal.SIGKILL]
    decay, diagram = scale_cases.decay(), scale_cases.diagram()
    assert_holds(tmp_path / "result0.npz", decay + diagram)

    maxima, count, *_ = diagram
    assert_array_equal(count[:, -1], -1)  # Integers have no NaN for a failed member.
    assert (count[:, :-1] >= 0).all()
    assert np.isnan(maxima[:, -1]).all()

    saved = []
    monkeypatch.setattr(Store, "save", lambda _, members, __: saved.extend(members))
    assert_allclose(scale_cases.decay(tmp_path / "new" / "sweep"), decay, rtol=1e-12)
    assert saved == list(range(15, 50))


@pytest.mark.slow
def test_two_hosts_with_their_own_disks(tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    assert run_processes(*([tmp_path, 2, rank, port] for rank in range(2))) == [0, 0]
    for rank in range(2):
        assert_holds(tmp_path / f"result{rank}.npz", scale_cases.decay())


def test_chunks_shrink_to_fit_the_device(monkeypatch):
    monkeypatch.setattr(chunks, "device_memory", lambda: 10**9)
    monkeypatch.setattr(chunks, "_core_count", lambda: 2)
    monkeypatch.setattr(batching, "_CPU_MEMBERS", 64)
    widths = [chunks.even_share(10**5, 3, size) for size in (10**3, 10**7, 10**10)]
    assert widths == [64, 12, 1]


@pytest.mark.slow
def test_a_chunk_takes_no_more_memory_for_more_steps():
    def working_bytes(t1):
        request = prepare(relaxation(), 0, t1, 0.05, None, fj.measures.Maxima())
        settings = chunks.Settings(request.as_arrays(), True, None)
        run = jax.jit(lambda orders: chunks.run_chunk({"order": orders}, settings))
        program = run.lower(np.full(64, 0.9)).compile()
        return program.memory_analysis().temp_size_in_bytes

    assert working_bytes(1e6) < 2 * working_bytes(1e3)


@pytest.mark.slow
def test_100_000_members_take_little_more_than_their_output(monkeypatch):
    monkeypatch.setattr(batching, "_CPU_MEMBERS", 64)

    def run(count):
        over = {"order": np.linspace(0.5, 1, count), "args": np.linspace(-1, 0, 1000)}
        return fj.bifurcation(relaxation(), over, 1, 0.125, keep=32, progress=False)

    run(2)  # Compiles.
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
        chunks.in_threads(run, {"a": np.ones(80)}, np.arange(80), 8, print)
    assert not ended
    release.set()
    started[0].join(TIMEOUT)
    assert len(started) == 1


def test_ctrl_c_hands_over_the_finished_members(monkeypatch):
    rates = np.linspace(-1, 0, 15)
    whole = relax(rates)
    monkeypatch.setattr(
        progress.Progress, "finish_chunk", lambda *_: signal.raise_signal(signal.SIGINT)
    )
    with pytest.raises(KeyboardInterrupt, match="8 of 30 members") as caught:
        relax(rates)
    partial = caught.value.sweep
    assert partial.result.ravel().tolist() == 8 * [0] + 22 * [-1]
    assert_array_equal(partial.values, np.where(partial.ok, whole.values, np.nan))


@pytest.mark.slow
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
        long_sweep(progress=False)
    release.set()
    for thread in set(threading.enumerate()) - before:
        if not thread.daemon:
            thread.join(TIMEOUT)
    jax.effects_barrier()
    assert sum(shares) < 0.5
    assert not caplog.records
