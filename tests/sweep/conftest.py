import pytest

from fracjax._jax import batching


@pytest.fixture(autouse=True, scope="module")
def _chunks_of_eight():
    """So that sweeps of any size share a program, on any number of cores."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batching, "_CPU_MEMBERS", 8)
        yield
