import numpy as np
import pytest
import scipy.sparse
from problems import gaussian

from phaseless import InputError, Noise, prepare, relative_error, solve
from phaseless.operators import CodedDiffraction

A, x, y = gaussian()


def with_entry(value):
    spoilt = A.copy()
    spoilt[7, 3] = value
    return spoilt


@pytest.mark.parametrize(
    ("matrix", "values", "cause"),
    [
        (A, y[:-1], r"shape \(399,\).*needs \(400,\)"),
        (A.T, y, "not transposed"),
        (A, np.tile(y, (3, 1)), "Transpose y"),
        (A, y.reshape(20, 20), "Reshape y"),
        (A, 3.0, "shape"),
        (A, np.empty((400, 0)), "nothing to fit"),
        (with_entry(np.nan), y, "NaN.*row 7"),
        (with_entry(np.inf), y, "infinity.*row 7"),
        (with_entry(np.nan), 0 * y, "NaN"),
        (with_entry(np.nan), np.zeros((400, 3)), "NaN"),
        (scipy.sparse.csr_array(with_entry(np.nan)), y, "NaN.*row 7"),
        (0 * A, y, "A is zero"),
        (A[0], y, "must be a matrix"),
        (A[:0], y[:0], "must be a matrix"),
        ("A.npy", y, "array of numbers"),
        (None, y, "array of numbers"),
        ([[1, 2], [3]], y, "rectangular"),
        (A, A @ x, r"complex.*abs\(y\)\*\*2"),
        (A, y * np.nan, "Nothing is left"),
        (A, -y, "in dB"),
    ],
)
@pytest.mark.parametrize("method", ["auto", "twf"])
def test_bad_arrays(matrix, values, cause, method):
    with pytest.raises(InputError, match=cause):
        solve(matrix, values, method=method)


def test_nan_is_found_on_the_compiled_path(compiled, monkeypatch):
    monkeypatch.setattr("phaseless.conditioning.prepared.Prepared.can_whiten", False)
    for value in (np.nan, np.inf):
        with pytest.raises(InputError, match="row 7"):
            solve(with_entry(value), y)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "TWF"}, "Did you mean 'twf'"),
        ({"method": 3}, "Unknown method"),
        ({"maxiter": 3}, "Did you mean 'max_iter'"),
        ({"init": "best"}, "Choose from: spectral"),
        ({"init": x[:-1]}, "init has shape"),
        ({"init": 0 * x}, "not all zero"),
        ({"domain": "positive"}, "Unknown domain"),
        ({"noise": "pink"}, "Unknown noise"),
        ({"noise": Noise(weights=-np.ones(400))}, "negative"),
        ({"tol": 0}, "between 0 and 1"),
        ({"tol": "small"}, "between 0 and 1"),
        ({"max_iter": 2.5}, "whole number"),
        ({"amplitudes": "no"}, "True or False"),
        ({"rng": "seed"}, "seed"),
        ({"callback": 1}, "function"),
        ({"mask": np.zeros(400, bool)}, "True means use"),
        ({"mask": np.arange(400)}, "not a list of indices"),
        ({"mask": np.ones(40, bool)}, "does not fit"),
        ({"background": np.nan}, "finite"),
        ({"background": "fit"}, "Unknown background"),
        ({"saturation": -1}, "positive"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(InputError, match=cause):
        solve(A, y, **options)


def test_an_ambiguous_mask_is_refused():
    with pytest.raises(InputError, match=r"more than one way.*\(1, 400\) or \(400, 1\)"):
        solve(A, np.tile(y, (400, 1)), mask=np.ones(400, bool))


@pytest.mark.parametrize(
    "call",
    [
        lambda: prepare(with_entry(np.nan)),
        lambda: CodedDiffraction(np.ones(5)),
        lambda: CodedDiffraction(np.full((2, 4), np.nan)),
        lambda: CodedDiffraction.random((0, 3), 2),
        lambda: Noise(gain=-1),
        lambda: relative_error(x, x[:-1]),
        lambda: solve(A, y).error(x[:-1]),
    ],
)
def test_other_entry_points(call):
    with pytest.raises(InputError):
        call()
