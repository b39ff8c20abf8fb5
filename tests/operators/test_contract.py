"""What every operator must do."""

import numpy as np
import pylops
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from problems import assert_recovers, failed
from scipy.linalg import circulant
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from phaseless import InputError, Operator, simulate
from phaseless.operators import (
    CodedDiffraction,
    Composed,
    Convolution,
    Stacked,
    as_operator,
    check_adjoint,
)

REAL, COMPLEX = (simulate.matrix(330, 33, kind, rng=0) for kind in ("real", "complex"))
THIN = COMPLEX * (np.random.default_rng(1).random(COMPLEX.shape) < 0.3)
MASKS = CodedDiffraction.random((5, 7), 10, rng=2).masks


def unnormalised_fft():
    return Operator.from_functions(
        lambda x: np.fft.fft2(MASKS * x),
        lambda u: (MASKS.conj() * np.fft.ifft2(u, norm="forward")).sum(axis=0),
        (5, 7),
        MASKS.shape,
    )


OPERATORS = {
    "real": REAL,
    "complex": COMPLEX,
    "fortran": np.asfortranarray(COMPLEX),
    "strided": np.repeat(REAL, 2, axis=1)[:, ::2],
    "big-endian": REAL.astype(">f8"),
    "lists": REAL.tolist(),
    "boolean": REAL > 0,
    "int8": np.sign(REAL).astype(np.int8),
    "uint8": (REAL > 0).astype(np.uint8) * 255,
    "csr": scipy.sparse.csr_array(THIN),
    "coo matrix": scipy.sparse.coo_matrix(THIN.real),
    "sparse boolean": scipy.sparse.csc_array(THIN != 0),
    "scipy": aslinearoperator(COMPLEX),
    "scipy real": aslinearoperator(REAL),
    "pylops": pylops.MatrixMult(COMPLEX, dtype=complex),
    "functions": unnormalised_fft(),
    "coded 1-D": CodedDiffraction.random(31, 10, rng=3),
    "coded 2-D": CodedDiffraction(MASKS),
    "coded 3-D": CodedDiffraction.random((3, 4, 5), 10, rng=4),
    "coded, centred": CodedDiffraction(MASKS, centered=True),
    "coded, boolean": CodedDiffraction(np.random.default_rng(5).random((20, 6, 7)) < 0.5),
    "coded, uneven": CodedDiffraction(MASKS * np.geomspace(1e-2, 1e2, 10)[:, None, None]),
    "convolution": Convolution(simulate.signal((8, 5, 7), rng=7)),
    "convolution, real": Convolution(simulate.signal((10, 33), "real", rng=7)),
    "stacked": Stacked(COMPLEX[:150], REAL[:150]),
    "stacked frames": Stacked(CodedDiffraction(MASKS[:5]), Convolution(MASKS[5:])),
    "composed": Composed(CodedDiffraction(MASKS), np.linalg.qr(REAL[:35, :20])[0]),
}
every_operator = pytest.mark.parametrize("name", OPERATORS)


@every_operator
def test_adjoint_and_declared_norms(name):
    operator = as_operator(OPERATORS[name])
    check_adjoint(operator)
    squares = abs(operator.to_matrix().astype(complex)) ** 2
    guessed = type(operator).row_energy is Operator.row_energy
    weight = np.linspace(1, 2, operator.output_shape[0])
    for declared, true in (
        (operator.per_row(operator.row_energy), squares.sum(axis=1)),
        (operator.column_energy(weight), operator.per_row(weight) @ squares),
    ):
        np.testing.assert_allclose(declared, true, rtol=2 if guessed else 1e-10)


@every_operator
@pytest.mark.parametrize("method", ["auto", "lbfgs"])
def test_recovery(name, method):
    operator = as_operator(OPERATORS[name])
    if method != "auto" and ("bool" in name or name in ("uint8", "coded, uneven")):
        method = "vamp"  # bare gradient methods need even rows and columns
    x = simulate.signal(operator.input_shape, "complex" if operator.is_complex else "real", rng=6)
    assert_recovers(OPERATORS[name], abs(operator @ x) ** 2, x, method=method)


@pytest.mark.parametrize("name", ["real", "complex", "fortran", "big-endian", "boolean", "csr"])
def test_recovery_on_the_compiled_path(name, compiled):
    test_recovery(name, "auto")


@given(st.lists(st.integers(1, 7), min_size=1, max_size=3), st.booleans())
def test_coded_diffraction_is_the_stated_transform(shape, centered):
    masks, x = simulate.signal((3, *shape), rng=0), simulate.signal(tuple(shape), rng=1)
    spectra = [np.fft.fftn(mask * x, norm="ortho") for mask in masks]
    operator = CodedDiffraction(masks, centered=centered)
    expected = [np.fft.fftshift(s) for s in spectra] if centered else spectra
    np.testing.assert_allclose(operator @ x, expected, atol=1e-12)
    check_adjoint(operator)


def test_pylops_keeps_its_shapes_when_y_has_them():
    A = pylops.MatrixMult(COMPLEX[:300, :30], dtype=complex)
    A.dims, A.dimsd = (5, 6), (20, 15)
    x = simulate.signal((5, 6), rng=0)
    assert_recovers(A, abs(A @ x) ** 2, x)


def test_functions_may_overwrite_their_input():
    def forward(x):
        u = COMPLEX @ x
        x[:] = 0
        return u

    A = Operator.from_functions(forward, lambda u: COMPLEX.conj().T @ u, 33, 330)
    x = simulate.signal((33, 2), rng=0)
    assert_recovers(A, abs(COMPLEX @ x) ** 2, x)


@pytest.mark.parametrize(
    ("adjoint", "cause"),
    [
        (lambda u: COMPLEX.T @ u, r"missing conj\(\)"),
        (lambda u: COMPLEX.conj().T @ u * 330, "330 times too large"),
        (lambda u: (COMPLEX.conj().T @ u)[:-1], "returned shape"),
        (lambda u: COMPLEX @ u, "adjoint function failed"),
        (lambda u: np.full(33, np.nan), "NaN"),
    ],
)
def test_a_wrong_adjoint_is_caught(adjoint, cause):
    with pytest.raises(InputError, match=cause):
        Operator.from_functions(lambda x: COMPLEX @ x, adjoint, 33, 330)


@pytest.mark.parametrize("rmatvec", [None, lambda u: COMPLEX.T @ u])
def test_a_linear_operator_needs_a_true_adjoint(rmatvec):
    with pytest.raises(InputError, match="adjoint"):
        as_operator(LinearOperator(COMPLEX.shape, lambda x: COMPLEX @ x, rmatvec, dtype=complex))


def test_convolution_is_circular():
    kernels, x = simulate.signal((2, 7), rng=0), simulate.signal(7, rng=1)
    np.testing.assert_allclose(Convolution(kernels) @ x, [circulant(k) @ x for k in kernels])


def test_a_picture_with_a_large_mean_behind_filters_takes_few_passes():
    A, x = Convolution(simulate.signal((7, 40, 41), rng=0)), 1 + 1j * simulate.photograph((40, 41))
    assert assert_recovers(A, A.intensity(x), x).passes < 100


def test_a_large_operator_without_declarations_is_checked_cheaply_but_checked():
    masks = CodedDiffraction.random((30, 31), 8, rng=0)
    A = Operator.from_functions(masks.forward, masks.adjoint, (30, 31), masks.output_shape)
    x = simulate.signal((30, 31), rng=1)
    assert assert_recovers(A, A.intensity(x), x, 1e-5, tol=1e-5).passes < 90
    # Masks that are real and even cannot tell x from its twin image.
    even = simulate.signal((10, 600), "real", rng=2)
    coded = CodedDiffraction(np.hstack([even, even[:, ::-1]]))
    A = Operator.from_functions(coded.forward, coded.adjoint, 1200, coded.output_shape)
    failed(A, A.intensity(simulate.signal(1200, rng=3)))
