"""Sweeps that test_scale.py compares between one device, several, and several hosts.

As a script it takes a folder and a number of devices, and for one of two hosts its
rank and the coordinator's port. A single host ends by killing itself within a sweep.
"""

import os
import signal
import sys
import warnings
from pathlib import Path

import jax
import numpy as np
import pytest

import fracjax as fj
from fracjax._jax import batching
from fracjax._output import progress
from fracjax._sweep.store import Store


def diagram():
    """Newton's method, the peak finder, a delay, a failure, and a ragged last chunk."""
    over = {"delay": np.linspace(0.5, 1.5, 9), "a": [1, 0.9, 0.8, 0.7, -1e3]}
    system = fj.systems.hopfield(region=lambda t, y, args: args["a"] > 0)
    with warnings.catch_warnings(action="ignore", category=fj.SweepWarning):
        result = fj.bifurcation(system, over, 30, 0.1, solver=fj.Trapezoid())
    return jax.tree.leaves((result.values, result.result, result.failure_time))


def decay(directory=None, start=1j):
    system = fj.System(lambda t, y, k: -k * y, start, 0.8, 1.0)
    over = {"args": np.linspace(0, 1, 50)}
    return [fj.sweep(system, over, 1, 0.1, directory=directory).values]


def on_one_host(folder):
    shares, save = [], Store.save
    batching._CPU_MEMBERS, progress._LONG_CHUNK = 5, 0
    progress.Progress._advance = lambda bar, x: shares.append(x / bar._bar.total)
    arrays = decay()
    assert sum(shares) == pytest.approx(1)
    np.savez(folder / "result0.npz", *arrays, *diagram())

    def save_and_die(*inputs):
        save(*inputs)
        os.kill(os.getpid(), signal.SIGKILL)

    Store.save = save_and_die
    decay(folder / "new" / "sweep")


def on_two_hosts(folder, rank):
    disk = folder / f"disk{rank}"
    batching._CPU_MEMBERS = 4 + rank  # Hosts need not be alike.
    with pytest.raises(ValueError, match="different sweeps"):
        decay(start=rank + 1j)
    decay(disk)
    assert disk.exists() == (rank == 0)
    with pytest.raises(ValueError, match="another sweep"):
        decay(disk, start=2j)
    saved = []
    if rank == 0:
        (disk / "chunk-000000016.npz").unlink()
        Store.save = lambda store, members, columns: saved.extend(members)
    arrays = decay(disk)
    assert saved == (list(range(16, 32)) if rank == 0 else [])
    np.savez(folder / f"result{rank}.npz", *arrays)


if __name__ == "__main__":
    folder, (devices, *host) = Path(sys.argv[1]), map(int, sys.argv[2:])
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_numpy_rank_promotion", "raise")
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", devices)
    rank, port = host or (0, None)
    if host:
        address = f"127.0.0.1:{port}"
        jax.distributed.initialize(
            address,
            num_processes=2,
            process_id=rank,
            cluster_detection_method="deactivate",
            coordinator_bind_address=address,
            initialization_timeout=120,
        )
        on_two_hosts(folder, rank)
    else:
        on_one_host(folder)
