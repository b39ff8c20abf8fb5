"""Steps on subsets of the rows, which the default takes wherever equations are ample."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import example, given
from hypothesis import strategies as st
from problems import assert_recovers
from scipy.sparse.linalg import aslinearoperator
from threadpoolctl import threadpool_limits

from phaseless import ConvergenceWarning, Status, operators, simulate, solve
from phaseless.arrays import gaussian
from phaseless.conditioning.condition import is_well_conditioned
from phaseless.likelihoods.least_squares import amplitude_rule
from phaseless.operators.coordinates import Diagonal
from phaseless.operators.rescaled import Rescaled
from phaseless.runtime.devices import named_device
from phaseless.runtime.pointwise import FEEDBACK_ROWS, Pointwise
from phaseless.runtime.threads import cores

pytestmark = pytest.mark.usefixtures("compiled")
MASKS = operators.CodedDiffraction.random((9, 7), 12, rng=0).masks
OPERATORS = {
    "matrix": lambda: operators.Dense(simulate.matrix(601, 40, rng=0)),
    "16 bits": lambda: operators.Dense(simulate.matrix(601, 40, "real", rng=0)).compact(1)[0],
    "planar": lambda: operators.Dense(simulate.matrix(601, 40, rng=0)).compact(9)[0],
    "sparse": lambda: operators.Sparse(scipy.sparse.random_array((601, 40), density=0.3, rng=0)),
    "masks": lambda: operators.CodedDiffraction(MASKS),
    "composed": lambda: operators.Composed(OPERATORS["masks"](), 1e30 * np.eye(63, 20)).compact(1)[
        0
    ],
    "stacked": lambda: operators.Stacked(*map(operators.CodedDiffraction, (MASKS[:5], MASKS[5:]))),
}


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize("systems", [1, 7])
def test_the_subsets_add_up_to_a_sweep(name, systems, rng):
    A = OPERATORS[name]()
    z = gaussian(rng, (systems, 1, A.shape[1]), A.working_dtype)
    stage = Pointwise(amplitude_rule, rng.random((systems, A.shape[0]), z.real.dtype))
    with cores():
        parts = [A.sweep(z, stage._replace(rows=rows)) for rows in A.subsets(systems).runs]
        whole = A.sweep(z, stage)
    assert len(parts) > 1
    for total, *own in zip(whole, *parts, strict=True):
        np.testing.assert_allclose(sum(own), total, atol=1e-4 * abs(total).max())


def test_they_take_little_more_than_half_the_passes(domain):
    A, x = simulate.matrix(4000, 500, domain, rng=1), simulate.signal(500, domain, rng=2)
    ours, whole = (
        assert_recovers(operator, abs(A @ x) ** 2, x, 1e-5, tol=1e-5, init=init)
        for operator, init in ((A, None), (aslinearoperator(A), "optimal"))
    )
    assert ours.passes < 0.6 * whole.passes


@pytest.mark.parametrize("order", ["by y", "by an entry", "in fours", "basis first", "dark half"])
def test_no_order_of_the_rows_misleads_them(order, domain):
    A, x = simulate.matrix(2000, 60, domain, rng=3), simulate.signal(60, domain, rng=4)
    if order == "basis first":
        A[:600] = np.eye(60).repeat(10, axis=0)
    rows = {
        "by y": np.argsort(abs(A @ x)),
        "by an entry": np.argsort(A[:, 0].real),
        "in fours": np.arange(2000) // 4,
    }.get(order, slice(None))
    mask = np.arange(2000) >= 1000 * (order == "dark half")
    assert_recovers(A[rows], abs(A[rows] @ x) ** 2, x, mask=mask)


@given(st.integers(0, 499))
@example(220)  # the probe's random vector is nearly the same in these two
def test_the_probe_finds_a_column_that_repeats(column):
    A, x = simulate.matrix(4000, 500, "real", rng=5), simulate.signal(500, "real", rng=6)
    A[:, column] = A[:, column - 1]
    with pytest.warns(ConvergenceWarning, match="not independent"):
        result = solve(A, (A @ x) ** 2, tol=1e-5)
    assert result.status is Status.AMBIGUOUS


@pytest.mark.parametrize("shape", [(1, 1), (3, 1), (1, 2)])
def test_feedback_is_a_step_after_every_few_rows(domain, shape, rng):
    matrix, x = simulate.matrix(601, 41, domain, rng=7), simulate.signal((*shape, 41), domain, rng)
    A = Rescaled(operators.Dense(matrix), None, Diagonal(np.array([0.7]), np.ones(41, bool)))
    stage, z = Pointwise(amplitude_rule, rng.random((shape[0], 601))), x.copy()
    with threadpool_limits(1), cores():
        assert A.subsets(shape[0] * shape[1]).chains == 1
        g = A.sweep(x, stage._replace(feedback=0.01))[0]
        for top in range(0, 601, FEEDBACK_ROWS):
            z -= (
                0.01 * A.sweep(z, stage._replace(rows=slice(top, min(top + FEEDBACK_ROWS, 601))))[0]
            )
    np.testing.assert_allclose(x - 0.01 * g, z, atol=1e-12)


def test_a_start_on_very_many_rows_has_the_norm_of_x(domain, monkeypatch):
    monkeypatch.setattr("phaseless.operators.base._MOST_SUBSETS", 2)
    A, x = simulate.matrix(80_000, 40, domain, rng=8), simulate.signal(40, domain, rng=9)
    assert assert_recovers(A, abs(A @ x) ** 2, x, 1e-5, tol=1e-5).passes < 10


def test_masks_that_are_alike_give_no_subsets_anywhere():
    alike = operators.CodedDiffraction(MASKS[0] * np.exp(0.1j * MASKS.real))
    for A in (alike, operators.Stacked(alike, alike), alike.on(named_device("torch:cpu"))):
        assert not A.subsets(1).runs


def test_rounding_does_not_make_the_probe_doubt_a_sound_matrix(rng):
    A = simulate.matrix(3200, 400, "real", rng=10)
    rounded = operators.Operator.from_functions(
        lambda x: A @ x, lambda u: (u @ A) * (1 + 1e-4 * rng.standard_normal(400)), 400, 3200
    )
    assert is_well_conditioned(rounded)[0]


@pytest.mark.parametrize("unit", [1e-40, 1, 1e40])
def test_a_composed_operator_keeps_its_digits_in_any_units(unit):
    inner = unit * np.linalg.qr(simulate.matrix(63, 30, "real", rng=11))[0]
    A, x = operators.Composed(OPERATORS["masks"](), inner), simulate.signal(30, rng=12)
    assert_recovers(A, abs(A @ x) ** 2, x)
