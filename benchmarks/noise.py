"""Accuracy with default settings: Gaussian A, n = 100, m = 8n, 400 trials a cell."""

from functools import partial

import numpy as np

from phaseless import align, cramer_rao, simulate, solve

COLUMNS = ("data", "target", "real", "complex")
TRIALS, N = 400, 100


def rows(options):
    for snr in (15, 25, 35, 45, 55):
        yield f"Poisson, {snr} dB", partial(both, "≤ 0.4 dB", excess, poisson, snr)
    for snr in (20, 30, 40):
        yield f"Gaussian, {snr} dB", partial(both, "≤ 0.3 dB", excess, gaussian, snr)
    for snr in (20, 40):
        yield f"background of half the mean, {snr} dB", partial(both, "≤ 0.4 dB", excess, lit, snr)
    for snr in (30, 45):
        yield f"top 5% of counts clipped, {snr} dB", partial(both, "≤ 0.4 dB", excess, clipped, snr)
    for share, noise, target in ((0.2, "auto", "≥ 95%"), (0.3, "outliers", "≥ 80%")):
        for kind in OUTLIERS:
            label = f"{share:.0%} outliers, {kind}, noise={noise!r}: error ≤ 1e-5"
            yield label, partial(both, target, recovered, share, kind, noise)
    for snr in (15, 30, 50):
        yield f"95% intervals cover, Poisson {snr} dB", partial(both, "93 to 97%", coverage, snr)
        label = f"`error_estimate` / error, least and most, Poisson {snr} dB"
        yield label, partial(both, "within 1.5 ×", estimate, snr)


def both(target, cell, *arguments):
    return target, *(cell(trials(domain), *arguments) for domain in ("real", "complex"))


def trials(domain):
    for seed in range(TRIALS):
        rng = np.random.default_rng([seed, 3])
        yield simulate.matrix(8 * N, N, domain, rng), simulate.signal(N, domain, rng), rng


def poisson(A, x, rng):
    return simulate.measure(A, x, gain=1, rng=rng), {}


def gaussian(A, x, rng):
    """The SNR is that of y: its mean square over the variance of the noise."""
    noise = {"read_noise": np.sqrt(np.mean(abs(A @ x) ** 4) / (3 * np.vdot(x, x).real))}
    return simulate.measure(A, x, **noise, rng=rng), noise


def lit(A, x, rng):
    background = np.mean(abs(A @ x) ** 2) / 2
    y = simulate.measure(A, x, gain=1, background=background, rng=rng)
    return y, {"background": background, "background_known": False}


def clipped(A, x, rng):
    y = simulate.measure(A, x, gain=1, rng=rng)
    ceiling = int(np.quantile(y, 0.95))
    return np.minimum(y, ceiling).astype(np.uint16), {"saturation": ceiling}


def excess(trials, model, snr):
    """Mean squared error over the Cramér–Rao bound."""
    errors = bounds = 0
    for A, x, rng in trials:
        x = simulate.at_snr(x, snr)
        y, noise = model(A, x, rng)
        errors += solve(A, y).error(x) ** 2
        bounds += cramer_rao(A, x, **noise).relative_error ** 2
    return f"{10 * np.log10(errors / bounds):+.2f} dB"


OUTLIERS = {
    "up to 100 × the largest": lambda y, rng: 100 * y.max() * rng.random(len(y)),
    "up to the largest": lambda y, rng: y.max() * rng.random(len(y)),
    "other entries of y": lambda y, rng: rng.permutation(y),
}


def recovered(trials, share, kind, noise):
    right = []
    for A, x, rng in trials:
        y = simulate.measure(A, x)
        spoilt = rng.permutation(len(y)) < share * len(y)
        right.append(
            solve(A, np.where(spoilt, OUTLIERS[kind](y, rng), y), noise=noise).error(x) <= 1e-5
        )
    return f"{np.mean(right):.1%}"


def poisson_results(trials, snr):
    for A, x, rng in trials:
        x = simulate.at_snr(x, snr)
        yield solve(A, poisson(A, x, rng)[0]), x


def coverage(trials, snr):
    inside = [
        abs((align(x, result.x) - result.x).view(float)) <= 1.96 * result.error_bars().view(float)
        for result, x in poisson_results(trials, snr)
    ]
    return f"{np.mean(inside):.1%}"


def estimate(trials, snr):
    ratios = [result.error_estimate / result.error(x) for result, x in poisson_results(trials, snr)]
    return f"{min(ratios):.2f} to {max(ratios):.2f}"
