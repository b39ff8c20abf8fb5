"""The verdict, in 2,000 trials a row: real and complex, m/n from 1 to 8, a third exact."""

from functools import partial

import numpy as np

from phaseless import cramer_rao, simulate, solve

COLUMNS = (
    "size",
    "false accepts, m ≥ 2n real or 4n complex",
    "false accepts, all",
    "right answers accepted, in that range",
    "right answers accepted, all",
)
TRIALS = 2000


def rows(options):
    for n in (20, 50, 100):
        yield f"n = {n}", partial(tally, n)


def trial(n, seed):
    """Noisy trials have Poisson or Gaussian noise at 20 to 50 dB."""
    rng = np.random.default_rng([seed, n])
    domain, ratio, snr = ("real", "complex")[seed % 2], rng.uniform(1, 8), rng.uniform(20, 50)
    A = simulate.matrix(round(ratio * n), n, domain, rng)
    x = simulate.at_snr(simulate.signal(n, domain, rng), snr)
    spread = np.sqrt(np.mean(abs(A @ x) ** 4) / 10 ** (snr / 10))
    noise = ({}, {"gain": 1}, {"read_noise": spread})[seed % 3]
    result = solve(A, simulate.measure(A, x, **noise, rng=rng))
    error = result.error(x)
    wrong = error > max(1e-4, 3 * result.error_estimate) or error > 0.7
    # A right answer is as good as the noise allows, and good enough to be of use.
    right = error <= (min(2 * cramer_rao(A, x, **noise).relative_error, 0.2) if noise else 1e-4)
    return ratio >= (2 if domain == "real" else 4), result.converged, wrong, right


def tally(n):
    ample, converged, wrong, right = np.array([trial(n, seed) for seed in range(TRIALS)]).T
    false = converged & wrong
    return (
        f"{np.sum(false & ample)} of {np.sum(ample)}",
        f"{np.sum(false)} of {TRIALS}",
        f"{converged[right & ample].mean():.1%}",
        f"{converged[right].mean():.1%}",
    )
