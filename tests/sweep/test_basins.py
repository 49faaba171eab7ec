"""Basins of attraction."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import fracjax as fj

WELLS, THRESHOLD, DUFFING = np.eye(3)


def planar(t, y, weights):
    """One of three fields, so that they share a program."""
    duffing = jnp.stack([y[1], y[0] - y[0] ** 3 - y[1] / 2])
    return weights[0] * (y - y**3) + weights[1] * (y**2 - y) + weights[2] * duffing


def basins(field, order, first, second):
    system = fj.System(planar, [0, 0], order, field)
    return fj.basins(system, {"y0[0]": first, "y0[1]": second}, 200, 0.005)


def legend(found):
    return [text.get_text() for text in found.plot().get_legend().get_texts()]


def test_four_basins_are_the_quadrants():
    starts = np.linspace(-1.9, 1.5, 9)
    found = basins(WELLS, [0.5, 0.9], starts, starts)
    corners = np.stack(np.meshgrid(*2 * [np.sign(starts)], indexing="ij"), -1)
    assert_allclose(found.attractors.mean[found.labels], corners, atol=0.03)
    assert np.bincount(found.labels.ravel()).tolist() == [25, 20, 20, 16]
    assert len(legend(found)) == 4
    assert (found.to_xarray().attractor == found.labels).all()
    assert "4 basins, of 25, 20, 20, 16 runs" in repr(found)


def test_one_attractor_is_one_basin_and_divergence_is_none():
    with pytest.warns(fj.SweepWarning, match="2 of 6"):
        found = basins(THRESHOLD, [0.8, 0.8], [-2, -1, 0, 0.5, 2, 3], [0])
    assert found.labels[:, 0].tolist() == [0, 0, 0, 0, -1, -1]
    assert legend(found) == ["attractor 0", "failed"]


def test_a_wide_window_does_not_merge_attractors():
    starts = np.linspace(-20, 20, 8)
    found = basins(DUFFING, [0.95, 0.95], starts, starts)
    assert_allclose(np.sort(found.attractors.mean[:, 0]), [-1, 1], atol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(("order", "count"), [(0.9, 2), (0.97, 2), (0.99, 1)])
def test_hopfield_has_mirror_attractors_until_they_merge(order, count):
    starts = np.linspace(-1, 1, 8)
    over = {"y0[0]": starts, "y0[1]": 3 * starts}
    labels = fj.basins(fj.systems.hopfield(order=order), over, 1000, 0.05).labels
    assert labels.max() + 1 == count
    assert (labels + labels[::-1, ::-1] == count - 1).all()
