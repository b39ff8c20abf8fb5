import numpy as np
import pytest
from problems import gaussian

from phaseless import InputError, align, cramer_rao, simulate, solve, validate
from phaseless.operators import CodedDiffraction


@pytest.mark.parametrize("kind", ["real", "complex", "binary"])
@pytest.mark.parametrize("known", [True, False])
def test_the_bound_is_the_trace_of_the_inverse_information(kind, known):
    A = simulate.matrix(200, 10, kind, rng=0) * np.geomspace(1, 30, 10)
    x = simulate.signal(10, "real" if kind == "real" else "complex", rng=1)
    slope = 2 * (A @ x).conj()[:, None] * A
    J = slope if kind == "real" else np.hstack([slope.real, -slope.imag])
    unknowns = J.shape[1]
    J = J if known else np.column_stack([J, np.ones(200)])
    variance = 2 * (abs(A @ x) ** 2 + 7) + 9
    variances = np.diag(np.linalg.pinv(J.T @ (J / variance[:, None]), 1e-12))[:unknowns]
    bound = cramer_rao(A, x, gain=2, read_noise=3, background=7, background_known=known)
    assert bound.relative_error == pytest.approx(np.sqrt(variances.sum()) / np.linalg.norm(x))
    np.testing.assert_allclose(bound.error_bars.real, np.sqrt(variances[:10]), rtol=1e-6)


def coverage(result, x, axis):
    gap = align(x, result.x, axis, conjugate=result.up_to_conjugation) - result.x
    bars = result.error_bars()
    inside = [abs(gap.real) <= 1.96 * bars.real, abs(gap.imag) <= 1.96 * bars.imag]
    return np.mean(inside if np.iscomplexobj(x) else inside[0])


@pytest.mark.parametrize("noise", [{"gain": 0.2}, {"read_noise": 1, "background": 9}])
def test_error_bars_cover(domain, noise):
    A, x, _ = gaussian(domain, batch=(50,))
    A *= np.geomspace(0.3, 2, 40)
    assert 0.93 < coverage(solve(A, simulate.measure(A, x, **noise, rng=5)), x, 0) < 0.97


def test_error_bars_without_a_matrix(monkeypatch, rng):
    monkeypatch.setattr("phaseless.diagnostics.fisher._LARGEST_JACOBIAN", 0)
    masks = CodedDiffraction.random((30, 30), 8, rng).masks
    masks[:, 0, 0] = 0
    A, x = CodedDiffraction(masks), 20 * simulate.signal((30, 30), rng=rng)
    result = solve(A, simulate.measure(A, x, gain=1, rng=rng))
    assert 0.93 < coverage(result, x, None) < 0.97
    assert np.array_equal(np.isinf(result.error_bars()), ~result.seen)


def test_validation_by_measurement(rng):
    A, x, y = gaussian(batch=(3,))
    y[:, 2] = rng.permutation(y[:, 2])
    with pytest.warns(match="STALLED"):
        check = validate(A, y)
    assert len(check.held_out) == 80 and not check.result.used[check.held_out].any()
    assert check.result.error(x)[:2].max() < 1e-9 and check.error[:2].max() < 1e-8
    assert check.r[:2].min() > 0.9999 and check.r[2] < 0.3
    assert not check.baseline_r.any() and check.baseline_error.min() > 0.5


def test_validation_by_frame(rng):
    A, x = CodedDiffraction.random((16, 16), 10, rng), 10 * simulate.signal((16, 16), rng=rng)
    y = simulate.measure(A, x, gain=1, rng=rng)
    check = validate(A, np.sqrt(y), by="frame", hold_out=[1, 6], amplitudes=True)
    expected = np.corrcoef(check.result.predicted[6].ravel(), y[6].ravel())[0, 1]
    assert check.r[1] == pytest.approx(expected) and expected > 0.98
    mean_frame = np.delete(y, [1, 6], axis=0).mean(axis=0)
    assert check.baseline_r[0] == pytest.approx(np.corrcoef(mean_frame.ravel(), y[1].ravel())[0, 1])
    with pytest.raises(InputError, match="hold_out"):
        validate(A, y, by="frame", hold_out=[10])
