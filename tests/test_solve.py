import dataclasses
import pickle

import numpy as np
import pytest
from problems import assert_recovers, failed, gaussian

import phaseless
from phaseless import Status, relative_error, simulate, solve
from phaseless.operators import CodedDiffraction


@pytest.mark.parametrize("tol", [1e-3, 1e-5, 1e-8, 1e-12])
def test_meets_the_tolerance(domain, tol):
    A, x, y = gaussian(domain)
    result = assert_recovers(A, y, x, tol, tol=tol)
    assert result.status is Status.EXACT
    assert result.x.dtype == x.dtype
    assert result.error(x) < 3 * result.error_estimate + 1e-15


def test_single_precision_stays_single(domain):
    A, x, y = gaussian(domain)
    A = A.astype("f" if domain == "real" else "F")
    assert assert_recovers(A, y.astype("f"), x, 1e-5).x.dtype == A.dtype
    assert assert_recovers(A, y, x, 1e-5).x.dtype == x.dtype


@pytest.mark.parametrize("batch", [(1,), (5,), (3, 4), (40,)])
def test_batch_axes_follow_for_a_matrix(domain, batch):
    A, x, y = gaussian(domain, batch=batch)
    result = assert_recovers(A, y, x)
    for field in ("status", "converged", "residual", "error_estimate", "iterations", "passes"):
        assert getattr(result, field).shape == batch
    np.testing.assert_allclose(result.aligned(x), x, atol=1e-8)
    np.testing.assert_allclose(result.predicted, y, atol=1e-6)


def test_batch_axes_lead_for_an_imaging_operator():
    A, x = CodedDiffraction.random((9, 8), 8, rng=0), simulate.signal((2, 3, 9, 8), rng=1)
    assert assert_recovers(A, abs(A @ x) ** 2, x).status.shape == (2, 3)


def test_chunks_give_every_system_its_own_answer(monkeypatch, domain):
    monkeypatch.setattr("phaseless.data.measurements._CHUNK", 3000)
    A, x, y = gaussian(domain, batch=(45,))
    scale = np.geomspace(1e-6, 1e6, 45)
    first = assert_recovers(A, y * scale**2, x * scale)
    assert np.array_equal(first.x, solve(A, y * scale**2).x)


def test_inputs_are_untouched_and_answers_repeat(rng):
    A, x, y = gaussian()
    y[3], mask = np.nan, rng.random(len(y)) < 0.9
    for array in (A, y, mask):
        array.flags.writeable = False
    assert np.array_equal(assert_recovers(A, y, x, mask=mask).x, solve(A, y, mask=mask).x)


def test_result_describes_itself(rng):
    A, x, _ = gaussian()
    y = simulate.measure(A, 3 * x, gain=1, rng=rng)
    result = assert_recovers(A, y, 3 * x, 0.03)
    miss = np.sqrt(result.predicted) - np.sqrt(y)
    assert result.residual == pytest.approx(np.linalg.norm(miss) / np.sqrt(y.sum()), rel=1e-3)
    assert len(result.history) == result.iterations < result.passes
    assert "FITTED" in repr(result)
    assert pickle.loads(pickle.dumps(result)).error(3 * x) == result.error(3 * x)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.x = x


def test_zero_intensities_give_zero():
    A, x, y = gaussian(batch=(3,))
    single = solve(A, np.zeros(len(A)))
    assert single.status is Status.EXACT and not single.x.any()
    y[:, 1] = 0
    result = solve(A, y)
    assert list(result.status) == [Status.EXACT, Status.NO_SIGNAL, Status.EXACT]
    assert not result.x[:, 1].any() and result.error(x)[::2].max() < 1e-9


def test_amplitudes(domain):
    A, x, y = gaussian(domain)
    assert_recovers(A, np.sqrt(y), x, amplitudes=True)


def test_domains():
    A, x, _ = gaussian()
    assert assert_recovers(A, abs(A @ x.real) ** 2, x.real, domain="real").x.dtype == float
    positive = assert_recovers(A, abs(A @ abs(x)) ** 2, abs(x), domain="nonnegative")
    np.testing.assert_allclose(positive.x, abs(x), atol=1e-8)
    assert "negative" in failed(A, abs(A @ x.real) ** 2, domain="nonnegative").message


def test_a_starting_array_is_used(domain):
    A, x, y = gaussian(domain)
    assert assert_recovers(A, y, x, init=x).iterations < solve(A, y).iterations / 2
    near = solve(A, y, init=x + 0.01, method="twf")
    assert np.linalg.norm(near.x - x) < 0.02 * np.linalg.norm(x)


@pytest.mark.parametrize("method", ["auto", "twf"])
def test_max_iter_and_callback_stop_the_solve(method):
    A, x, y = gaussian()
    short = failed(A, y, max_iter=3, method=method)
    assert short.status is Status.MAX_ITER and short.iterations == 3

    errors = []

    def callback(state):
        errors.append(relative_error(state.x, x))
        return errors[-1] < 0.01

    stopped = failed(A, y, callback=callback, method=method)
    assert stopped.status is Status.MAX_ITER and stopped.iterations == len(errors)
    assert stopped.error(x) == pytest.approx(errors[-1], rel=1e-3)


def test_progress_bar(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    A, x, y = gaussian()
    assert_recovers(A, y, x)
    assert capsys.readouterr() == ("", "")
    assert_recovers(A, y, x, progress=True)
    assert "Solving" in capsys.readouterr().err


def test_prepare_serves_many_solves(domain):
    A, x, y = gaussian(domain, batch=(2,))
    prepared = phaseless.prepare(A)
    np.testing.assert_allclose(prepared @ x, A @ x)
    for i in range(2):
        assert_recovers(prepared, y[:, i], x[:, i])
    assert_recovers(prepared, y, x, method="twf")
