"""Matrices as people have them, on the small path and on the large one."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from problems import assert_recovers, failed, gaussian
from scipy.sparse.linalg import aslinearoperator

from phaseless import Status, simulate

DISTORTIONS = {
    "rows": lambda A: A * np.geomspace(1e-3, 1e3, len(A))[:, None],
    "columns": lambda A: A * np.geomspace(1, 1e-4, A.shape[1]),
    "mixed columns": lambda A: (
        A * np.geomspace(1, 1e-4, A.shape[1]) @ np.linalg.qr(A[: A.shape[1]])[0]
    ),
    "one weak direction": lambda A: np.column_stack([A[:, :-1], A[:, 0] + 1e-4 * A[:, -1]]),
    "zero rows": lambda A: A * (np.arange(len(A)) % 9 > 0)[:, None],
}


@pytest.mark.parametrize("distortion", DISTORTIONS)
@pytest.mark.parametrize("wrap", [np.asarray, aslinearoperator, scipy.sparse.csr_array])
def test_uneven_matrices(domain, distortion, wrap):
    A, x, _ = gaussian(domain)
    A = DISTORTIONS[distortion](A)
    assert_recovers(wrap(A), abs(A @ x) ** 2, x)


@pytest.mark.parametrize("distortion", [None, *DISTORTIONS])
def test_large_matrices_are_probed_and_whitened_if_need_be(distortion):
    A, x, _ = gaussian("real", 7200, 600)
    A = A if distortion is None else DISTORTIONS[distortion](A)
    assert assert_recovers(A, abs(A @ x) ** 2, x).passes < 70


def test_a_large_matrix_with_a_repeated_column_is_ambiguous():
    A, x, _ = gaussian("real", 7200, 600)
    A[:, 100] = A[:, 200]
    assert failed(A, abs(A @ x) ** 2).status is Status.AMBIGUOUS


@pytest.mark.parametrize(("free", "share"), [(1e12, 0.6), (4.5e7, 0.1)])
def test_peak_memory(free, share, monkeypatch):
    A, x, y = gaussian("complex", 12_000, 500)
    monkeypatch.setattr("phaseless.runtime.memory.ALWAYS_FITS", 0)
    monkeypatch.setattr("phaseless.runtime.memory.available", lambda: free)
    assert_recovers(A, y, x)  # compiles
    tracemalloc.start()
    assert_recovers(A, y, x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < share * A.nbytes


def test_whitening_without_room_for_a_copy(monkeypatch):
    monkeypatch.setattr("phaseless.operators.dense.Dense.pack", lambda *arguments: None)
    A, x = simulate.matrix(400, 40, rng=0, condition=1e4), simulate.signal(40, rng=1)
    assert_recovers(A, abs(A @ x) ** 2, x)


@pytest.mark.parametrize("wrap", [np.asarray, aslinearoperator])
def test_entries_that_no_row_sees(wrap):
    A, x, _ = gaussian()
    A[:, 5], A[20:, 6] = 0, 0
    y = abs(A @ x) ** 2
    result = assert_recovers(wrap(A), y, x)
    assert list(np.flatnonzero(~result.seen)) == [5] and result.x[5] == 0
    assert "reaches 1 of the 40" in result.message
    masked = assert_recovers(wrap(A), y, x, mask=np.arange(400) >= 20)
    assert list(np.flatnonzero(~masked.seen)) == [5, 6]


def test_rows_that_are_balanced_after_whitening_keep_all_their_digits():
    A, x = simulate.matrix(25, 2, rng=212), simulate.signal(2, rng=10211)
    assert_recovers(A, abs(A @ x) ** 2, x, 1e-10)
