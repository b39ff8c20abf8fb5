import numpy as np
import pytest
from problems import assert_recovers, failed

from phaseless import InputError, simulate, solve
from phaseless.operators import CodedDiffraction, MatrixStack


def modes(domain, rank, m=None, batch=()):
    A = simulate.matrix(m or 120 * rank, 30, domain, rng=1)
    x = simulate.signal((30, *batch, rank), domain, rng=2)
    return A, x, np.sum(abs(np.tensordot(A, x, 1)) ** 2, axis=-1)


def shared(domain, m=25):
    A = simulate.signal((80, m, 40), domain, rng=1)
    x = simulate.signal((80, 2), domain, rng=2) @ simulate.signal((2, 40), domain, rng=3)
    return A, x, abs(np.matvec(A, x)) ** 2


@pytest.mark.parametrize("rank", [1, 2, 4])
@pytest.mark.parametrize("told", [True, False])
def test_the_covariance_is_recovered(domain, rank, told):
    A, x, y = modes(domain, rank, 150 * rank)
    if rank == 1 and told:
        x = x[:, 0]
    result = assert_recovers(A, y, x, rank=rank if told else "auto")
    assert result.x.shape == x.shape
    np.testing.assert_allclose(result.aligned(x), x, atol=1e-8)
    np.testing.assert_allclose(result.predicted, y, rtol=1e-6)


def test_the_rank_of_noisy_data(domain, rng):
    A, x, y = modes(domain, 3, 900)
    result = assert_recovers(A, rng.poisson(10 * y) / 10, x, 0.05, rank="auto")
    assert result.x.shape == x.shape and result.error(x) < 2 * result.error_estimate


def test_too_high_a_rank_fits_and_too_low_a_one_shows(domain):
    A, x, y = modes(domain, 2, 500)
    assert_recovers(A, y, x, 1e-4, rank=3)
    A, x, y = modes(domain, 6, 400)
    assert failed(A, y, rank=2).error(x) > 0.3


def test_a_batch_a_guess_a_callback_and_a_named_method():
    A, x, y = modes("complex", 2, batch=(20,))
    assert assert_recovers(A, y, x, rank=2).x.shape == (30, 20, 2)
    shapes = set()
    options = {"init": x[:, 0] + 0.1, "callback": lambda state: shapes.add(state.x.shape)}
    assert_recovers(A, y[:, 0], x[:, 0], rank=2, method="lbfgs", **options)
    assert shapes == {(30, 2)}


def test_two_polarisations_behind_masks():
    A, x = CodedDiffraction.random((9, 8), 16, rng=0), simulate.signal((2, 9, 8), rng=1)
    assert_recovers(A, A.intensity(x).sum(axis=0), np.moveaxis(x, 0, -1), rank=2)


@pytest.mark.parametrize("rank", [2, "auto"])
def test_a_shared_subspace_needs_fewer_measurements_than_unknowns(domain, rank):
    A, x, y = shared(domain)
    result = assert_recovers(A, y, x, 1e-8, rank=rank)
    np.testing.assert_allclose(result.predicted, y, rtol=1e-5, atol=1e-6)


def test_a_stack_in_either_layout_and_without_a_subspace():
    A, x, y = shared("real", 200)
    assert_recovers(A[:5], y[:5].T, x[:5].T)
    np.testing.assert_allclose(MatrixStack(A).intensity(x.T), y.T)


def test_a_stack_that_shares_nothing_is_not_accepted():
    A, _, _ = shared("real")
    y = np.matvec(A, simulate.signal((80, 40), "real", rng=5)) ** 2
    assert not failed(A, y, rank=2).converged.any()


@pytest.mark.parametrize("rank", [0, 2.5, "many", 31])
def test_a_bad_rank(rank):
    A, _, y = modes("real", 2)
    with pytest.raises(InputError, match="rank"):
        solve(A, y, rank=rank)
