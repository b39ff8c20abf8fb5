"""What must not change the answer."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from problems import assert_recovers, gaussian

from phaseless import align, relative_error, simulate, solve

seeds, domains = st.integers(0, 10_000), st.sampled_from(["real", "complex"])
decades = st.integers(-40, 40)


@given(seeds, domains, decades, decades, st.sampled_from(["auto", "twf", "wf"]))
def test_units(seed, domain, of_A, of_x, method):
    A, x, y = gaussian(domain, seed=seed)
    units = 10.0**of_A, 10.0**of_x
    assert_recovers(A * units[0], y * np.prod(units) ** 2, x * units[1], method=method)


@given(seeds, domains, decades)
def test_units_of_noisy_data(seed, domain, exponent):
    A, x, _ = gaussian(domain, seed=seed)
    y = simulate.measure(A, x, gain=0.3, background=5, rng=seed)
    plain, scaled = solve(A, y), solve(A, y * 100.0**exponent)
    assert relative_error(scaled.x / 10.0**exponent, plain.x) < 0.1 * plain.error(x) < 0.01
    assert np.isclose(scaled.noise.gain / 100.0**exponent, plain.noise.gain, rtol=0.05)


@given(seeds, domains)
def test_row_order_and_row_phases(seed, domain):
    A, x, y = gaussian(domain, seed=seed)
    rng = np.random.default_rng(seed)
    order, phases = rng.permutation(len(y)), np.sign(simulate.signal(len(y), domain, rng))
    assert_recovers((phases[:, None] * A)[order], y[order], x)


@given(seeds, domains, st.sampled_from([(), (3,)]))
def test_the_global_phase_is_not_left_to_chance(seed, domain, batch):
    A, x, _ = gaussian(domain, batch=batch, seed=seed)
    A[:, 0] = x[0] = 0
    found = solve(A, abs(A @ x) ** 2, rng=seed).x
    np.testing.assert_allclose(found, x * np.sign(x.sum(axis=0)).conj(), atol=1e-6)
    assert not np.angle(found[0]).any()


@given(seeds, domains)
def test_a_given_start_keeps_its_phase(seed, domain):
    A, x, y = gaussian(domain, seed=seed)
    np.testing.assert_allclose(solve(A, y, init=x).x, x, atol=1e-8)


@given(seeds, st.floats(-4, 4), decades)
def test_error_ignores_phase_and_units(seed, angle, exponent):
    x, z = simulate.signal((2, 12), rng=seed)
    unit = 10.0**exponent
    error = relative_error(z, x)
    assert np.isclose(relative_error(unit * z * np.exp(1j * angle), unit * x), error)
    assert error <= np.linalg.norm(z * np.exp(1j * angle) - x) / np.linalg.norm(x) + 1e-12
    assert np.isclose(np.linalg.norm(align(z, x) - x) / np.linalg.norm(x), error)


def test_error_keeps_its_digits_and_works_along_an_axis():
    x = simulate.signal((30, 4), rng=0)
    z = x * (1 + 1e-13) * np.exp(1j * np.arange(4))
    np.testing.assert_allclose(relative_error(z, x, axis=0), 1e-13, rtol=0.05)
    assert relative_error(z, x) > 0.5
    assert relative_error(x.conj(), x) > 0.5 > 1e-15 > relative_error(x.conj(), x, conjugate=True)
    assert relative_error([0, 0], [0, 0]) == 0
