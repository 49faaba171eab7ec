"""The reader of tables, which fits and observers share."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fracjax._input.tables import read_table, read_tables, with_columns_of

NAMES = ["u", "v"]
TABLE = np.array([[1.0, 2.0], [3.0, np.nan], [5.0, 6.0]])
U, V = TABLE.T
FRAME = pd.DataFrame({"v": V, "u": U})


@pytest.mark.parametrize(
    "data",
    [
        TABLE,
        [[1, 2], [3, None], [5, 6]],
        np.ma.array(np.nan_to_num(TABLE), mask=np.isnan(TABLE)),
        FRAME,
        FRAME.convert_dtypes(),
        FRAME.assign(note="text"),
        pd.DataFrame(TABLE, columns=["volts", "amps"]),
        {"v": V, "t": "text", "u": list(U)},
    ],
)
def test_every_form_gives_the_same_table(data):
    assert_array_equal(read_table("ys", data, 3, NAMES), TABLE)
    assert_array_equal(read_tables("ys", data, 3, NAMES), [TABLE])


@pytest.mark.parametrize("data", [FRAME[["u"]], FRAME["u"], {"u": U}])
def test_a_column_that_is_left_out_is_a_gap(data):
    assert_array_equal(read_table("ys", data, 3, NAMES), TABLE * [[1, np.nan]])


def test_a_table_may_have_the_structure_of_a_state():
    like, names = {"x": np.zeros(2)}, ["x[0]", "x[1]"]
    assert_array_equal(read_table("ys", {"x": TABLE}, 3, names, like=like), TABLE)


def test_several_tables_are_stacked():
    for data in [FRAME, dict(FRAME)], np.stack([TABLE, TABLE]):
        assert_array_equal(read_tables("ys", data, 3, NAMES), [TABLE, TABLE])
    assert read_tables("ys", [U, U], 3, ["u"]).shape == (2, 3, 1)


def test_traced_columns_stay_traced():
    read = jax.jit(lambda u: read_table("ys", {"u": u, "v": V}, 3, NAMES))
    assert_array_equal(read(U), TABLE)


def test_frames_take_the_order_of_columns_that_others_have():
    ordered, _ = with_columns_of((FRAME, U), (FRAME[NAMES], U))
    assert list(ordered) == ["v", "u"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (TABLE.T, r"must have shape \(3, 2\).*Transpose"),
        (U, "gives 2 at each time. Measure more."),
        (FRAME.rename(columns={"u": "x"}), "only in part"),
        (FRAME.rename(columns=str.upper), "only in part"),
        ({"x": U}, "nowhere"),
    ],
)
def test_bad_tables_are_refused(data, message):
    with pytest.raises(ValueError, match=message):
        read_table("ys", data, 3, NAMES, "Measure more.")
