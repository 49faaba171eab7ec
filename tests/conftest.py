"""Settings for all tests. Most of them are there to make compiling cheaper."""

import gc
import os
from pathlib import Path

import jax
import matplotlib
import pytest

TESTS = Path(__file__).parent


# Options that shorten compiling by a third or more, and slow a run little.
QUICK_XLA_FLAGS = (
    "--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true "
    "--xla_backend_extra_options=xla_cpu_disable_loop_unrolling"
)


# Workers, scripts and notebooks inherit these. An empty XLA_FLAGS gives XLA's defaults.
os.environ.setdefault("XLA_FLAGS", QUICK_XLA_FLAGS)
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Or the first worker would take three quarters of a GPU's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(TESTS.parent / ".jax_cache"))
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"

# This process has imported JAX already, so it is told directly.
jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_numpy_rank_promotion", "raise")
matplotlib.use("Agg")

# Tracing makes many objects that live long, and each collection would visit them all.
gc.set_threshold(100_000, 20, 100)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    # These empty JAX's caches, so they come after all the tests that share programs.
    items.sort(key=lambda item: "compilations" in item.fixturenames)
    for item in items:
        # What rests on JAX's internals is checked on each release, as users compile it.
        if item.path.is_relative_to(TESTS / "jax_internals"):
            item.add_marker("core")
            if item.get_closest_marker("slow"):
                item.add_marker("optimised")


@pytest.fixture
def compilations():
    """A list that grows by a program's name whenever one is compiled or loaded."""
    jax.clear_caches()  # Or what earlier tests compiled would decide the outcome.
    events = []

    def record(event, duration, fun_name=None, **_):
        if event.endswith("backend_compile_duration"):
            events.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(record)
    yield events
    jax.monitoring.unregister_event_duration_listener(record)


@pytest.fixture(autouse=True, scope="module")
def _limit_memory_mappings():
    """Linux allows a process 65,530 memory mappings, and a program takes some 150."""
    yield
    mappings = Path("/proc/self/maps")
    if not mappings.exists() or mappings.read_bytes().count(b"\n") > 25_000:
        jax.clear_caches()
        gc.collect()
