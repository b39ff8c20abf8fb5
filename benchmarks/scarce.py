"""The default with few measurements: the share of exact problems solved to 1e-5."""

from functools import partial

import numpy as np

from benchmarks.timing import median_times, seconds, show
from phaseless import Status, simulate, solve
from phaseless.operators import CodedDiffraction

COLUMNS = ("problem", "solved", "called EXACT", "target", "time")


def rows(options):
    for domain, ratios in (("real", (1.3, 1.2, 1.15)), ("complex", (2.2, 2.1, 2.05))):
        for ratio, target in zip(ratios, ("≥ 90%", "", ""), strict=True):
            label = f"{domain} Gaussian, n = 500, m = {ratio}n"
            yield label, partial(tally, partial(gaussian, domain, ratio), 50, target)
    for domain, fewest in (("complex", 3), ("real", 2)):
        for masks, trials, target in ((fewest, 40, "≥ 95%"), (fewest - 1, 10, "never EXACT")):
            label = f"{domain} photograph, 128 × 128, masks: {masks}"
            yield label, partial(tally, partial(coded, domain, masks), trials, target)
    for domain in ("real", "complex"):
        for n in (100, 500):
            for ratio in (1.05, 8):
                kind = "m = 8n" if ratio == 8 else "5% more equations than unknowns"
                yield f"hopeless: {domain}, n = {n}, {kind}", partial(hopeless, domain, n, ratio)


def gaussian(domain, ratio, rng, n=500):
    return simulate.matrix(round(ratio * n), n, domain, rng), simulate.signal(n, domain, rng), {}


def coded(domain, masks, rng):
    """The complex image has the photograph as its modulus, and its transpose as its phase."""
    x = simulate.photograph((128, 128))
    x = x if domain == "real" else x * np.exp(2j * np.pi * x.T)
    return CodedDiffraction.random(x.shape, masks, rng), x, {"domain": domain}


def tally(draw, trials, target):
    outcomes = []
    for seed in range(trials):
        A, x, options = draw(np.random.default_rng([seed, 5]))
        y, results = simulate.measure(A, x), []
        took = seconds(lambda: results.append(solve(A, y, **options)))  # noqa: B023
        outcomes.append((results[0].error(x) <= 1e-5, results[0].status is Status.EXACT, took))
    solved, exact, took = np.transpose(outcomes)
    return f"{solved.sum():.0f} of {trials}", f"{exact.sum():.0f}", target, show(np.median(took))


def hopeless(domain, n, ratio):
    """y is shuffled, so that no x fits it."""
    rng = np.random.default_rng(5)
    easy, x, _ = gaussian(domain, 8, rng, n)
    y = simulate.measure(easy, x)
    rows = slice(None) if ratio == 8 else slice(round(ratio * n * (1 + (domain == "complex"))))
    A, bad = easy[rows], rng.permutation(y[rows])
    slow, quick = median_times(lambda: solve(A, bad), lambda: solve(easy, y), repeats=3)
    exact = solve(A, bad).status is Status.EXACT
    return "", f"{exact:d}", "≤ 100 × an easy one", f"{slow / quick:.0f} × {show(quick)}"
