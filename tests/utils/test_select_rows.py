import numpy as np
import pytest

from sigmeta.utils.arrays import select_rows

X = np.arange(12.0).reshape(6, 2)


@pytest.mark.parametrize(
    ("rows", "is_view"),
    [
        ([2, 3, 4], True),
        ([5], True),
        ([False, True, True, False, False, False], True),
        ([1, 3], False),
        ([1, 3, 2, 4], False),
        ([3, 2], False),
        ([False] * 6, False),
    ],
)
def test_rows_equal_numpy_indexing_and_are_copied_unless_consecutive(rows, is_view):
    selected = select_rows(X, np.array(rows))
    np.testing.assert_array_equal(selected, X[rows])
    assert np.shares_memory(selected, X) == is_view
