import math
from fractions import Fraction
from itertools import pairwise
from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tvdeploy.runtime.grounding import grid
from tvdeploy.runtime.grounding.windows import Window


@given(st.integers(1, 400), st.sampled_from([2, 32, 64]), st.sampled_from([20, 1 << 22]))
def test_pool_into_grid_matches_reference_loop(row_count, cell_count, chunk_value_count):
    rows = np.random.default_rng(row_count).random((row_count, 3))
    edges = [
        math.floor(Fraction(index * row_count, cell_count) + Fraction(1, 2))
        for index in range(cell_count + 1)
    ]
    expected = [
        rows[start:stop].mean(0)
        if stop > start
        else rows[int((index + 0.5) * row_count / cell_count)]
        for index, (start, stop) in enumerate(pairwise(edges))
    ]
    with patch.object(grid, "CHUNK_VALUE_COUNT", chunk_value_count):
        padded, window = np.pad(rows, ((3, 5), (0, 0))), Window(3, 3 + row_count)
        np.testing.assert_allclose(
            grid.pool_into_grid(padded, window, cell_count), expected, atol=1e-5
        )
