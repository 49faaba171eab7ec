"""Naming quantities in `replace`."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fracjax as fj


def still(t, y, args):
    return y


def test_fields_and_args_leave_the_original_alone():
    system = fj.systems.chua()
    new = system.replace(order=0.9, a1=10, **{"y0[0]": 2})
    assert (new.order.shape, new.order, new.args["a1"]) == ((), 0.9, 10)
    assert_array_equal(new.y0, [2, -0.1, -0.9])
    assert (system.args["a1"], system.y0[0]) == (10.725, 1.2)


def test_an_element_spreads_a_common_order():
    system = fj.systems.chua(**{"order[2]": 0.5, "order": 0.9})
    assert_array_equal(system.order, [0.9, 0.9, 0.5])


def test_elements_of_matrices_and_delays():
    changes = {"B[0, 1]": 7, "C[1][0]": 8, "b22": 9, "delay[0]": 0.5}
    system = fj.systems.hopfield().replace(**changes)
    assert_array_equal(system.args["B"], [[2, 7], [-5, 9]])
    assert (system.args["C"][1, 0], system.delay) == (8, 0.5)


def test_a_component_is_reached_by_its_name():
    system = fj.systems.chua(order=0.9, **{"y0[x2]": 7, "order[x3]": 0.5})
    assert_array_equal(system.y0, [1.2, 7, -0.9])
    assert_array_equal(system.order, [0.9, 0.9, 0.5])


def test_parts_of_a_tree():
    system = fj.System(still, {"u": [1, 2], "v": 3}, 0.5)
    new = system.replace(**{"y0[u][1]": 5, "order['v']": 0.7})
    assert_array_equal(new.y0["u"], [1, 5])
    assert_array_equal(jnp.hstack(jax.tree.leaves(new.order)), [0.5, 0.5, 0.7])


class Rates(NamedTuple):
    k: float


class Model(eqx.Module):
    k: float


@pytest.mark.parametrize("args", [Rates(1.0), Model(1.0)])
def test_attributes_of_args(args):
    new = fj.System(still, 1, 0.5, args).replace(k=2).args
    assert (type(new), new.k) == (type(args), 2)


def test_positions_in_args():
    assert fj.System(still, 1, 0.5, (1, 2)).replace(**{"args[1]": 5}).args == (1, 5)


def test_a_name_that_means_two_things_is_refused():
    system = fj.System(still, 1, 0.5, {"f": 1})
    with pytest.raises(ValueError, match=r"'args\[f\]'"):
        system.replace(f=2)
    assert system.replace(**{"args[f]": 2}).args["f"] == 2


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("alpha", 1, "Unknown name 'alpha'.*'order'.*'delay'.*'B'.*'b22'"),
        ("y0[2]", 1, r"shape \(2,\)"),
        ("I[0]", 1, "one number.*replace it with an array"),
        ("delay", [1, 1], "one delay"),
        ("y0[x]", 1, "whole-number"),
        ("args[z]", 1, "no entry 'z'"),
        ("y0[0]", np.ones(2), "own shape"),
    ],
)
def test_wrong_names(name, value, message):
    with pytest.raises(ValueError, match=message):
        fj.systems.hopfield().replace(**{name: value})
