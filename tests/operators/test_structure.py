import numpy as np
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st

from phaseless.operators.structure import is_connected


@given(st.integers(0, 999), st.integers(1, 3000))
def test_one_row_anywhere_links_two_halves(seed, rows):
    rng = np.random.default_rng(seed)
    half = np.vstack([np.ones((1, 6)), rng.random((rows, 6)) < 0.5])
    apart = np.pad(scipy.linalg.block_diag(half, half), (0, 1)) != 0
    assert not is_connected(apart)
    apart[rng.integers(len(apart)), [2, 9]] = True
    assert is_connected(apart)
