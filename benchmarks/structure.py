"""Priors, rank, plain Fourier data and the estimators. Success is an error of 1e-5 or less."""

import time
import tracemalloc
from functools import partial

import numpy as np
from scipy.signal import get_window

from benchmarks.timing import median_times, seconds, show
from phaseless import Operator, priors, simulate, solve
from phaseless.estimators import MixedLinearRegression, QuadraticNetwork
from phaseless.operators import CodedDiffraction, OversampledFourier, ShortTimeFourier

COLUMNS = ("work", "outcome", "target", "median time", "longest")


def rows(options):
    for kind, k, m in (
        ("real", 10, 150),
        ("real", 20, 300),
        ("complex", 10, 200),
        ("complex", 20, 400),
    ):
        name = f"sparse, {kind}, {k} of 1,000"
        yield f"{name}, m = {m}", partial(trials, partial(sparse, kind, k, m, k), 100, "90%, 1 s")
        yield (
            f"{name}, k not told, m = {2 * m}",
            partial(trials, partial(sparse, kind, k, 2 * m), 50, "90%"),
        )
    for kind, m in (("real", 200), ("complex", 400)):
        yield (
            f"sparse, {kind}, 10 of 1,000, m = {m} patterns of 0 and 1",
            partial(trials, partial(sparse, kind, 10, m, 10, "binary"), 50, "90%"),
        )
    yield "sparse, 50 of 100,000, two masks behind functions", large
    yield "256 × 256 photograph, one mask, 30 dB, total variation", photograph
    for kind in ("real", "complex"):
        yield (
            f"rank 2, 3 and 5, {kind}, n = 100, m = 3nr",
            partial(trials, partial(modes, kind), 60, "95%"),
        )
        yield (
            f"the same with rank='auto', {kind}",
            partial(trials, partial(modes, kind, "auto"), 30, ""),
        )
    yield "200 systems in a plane, n = 100, m = 40 each", partial(trials, stack, 10, "")
    for kind in ("photograph", "nonnegative", "complex"):
        yield f"Fourier modulus, {kind} 48 × 48", partial(trials, partial(modulus, kind), 30, "80%")
    yield (
        "Fourier modulus, a disc, shrink-wrap",
        partial(trials, partial(modulus, "disc"), 30, "80%"),
    )
    yield "spectrogram of 4,000 samples, real or complex", partial(trials, spectrogram, 10, "")
    yield "mixture, 100 features, 2,000 samples", mixture
    if not options.no_peer:
        yield "quadratic network, 100 features, 5 units, 3,000 samples", network


def trials(problem, count, target):
    right = wrongly_accepted = 0
    times = []
    for seed in range(count):
        A, y, x, options = problem(rng=np.random.default_rng([7, seed]))
        began = time.perf_counter()
        result = solve(A, y, **options)
        times.append(time.perf_counter() - began)
        error = result.error(x)
        right += result.x.shape == x.shape and np.max(error) <= 1e-5
        wrongly_accepted += np.any(
            result.converged & (error > np.maximum(5 * result.error_estimate, 1e-3))
        )
    outcome = f"{right} of {count}" + f", {wrongly_accepted} wrongly accepted" * bool(
        wrongly_accepted
    )
    return outcome, target, show(np.median(times)), show(max(times))


def spikes(n, k, kind, rng):
    return rng.permutation(np.r_[simulate.signal(k, kind, rng), np.zeros(n - k)])


def sparse(kind, k, m, told=None, patterns=None, *, rng):
    A, x = simulate.matrix(m, 1000, patterns or kind, rng), spikes(1000, k, kind, rng)
    return A, abs(A @ x) ** 2, x, {"prior": priors.Sparse(told)}


def modes(kind, told=None, *, rng):
    rank = int(rng.choice([2, 3, 5]))
    A, x = simulate.matrix(300 * rank, 100, kind, rng), simulate.signal((100, rank), kind, rng)
    return A, np.sum(abs(A @ x) ** 2, axis=1), x, {"rank": told or rank}


def stack(rng):
    A = simulate.signal((200, 40, 100), rng=rng)
    x = simulate.signal((200, 2), rng=rng) @ simulate.signal((2, 100), rng=rng)
    return A, abs(np.matvec(A, x)) ** 2, x, {"rank": 2}


def modulus(kind, rng):
    A, options = OversampledFourier((96, 96)), {"rng": rng}
    x = (
        simulate.signal((48, 48), kind, rng)
        if kind in ("nonnegative", "complex")
        else simulate.photograph((48, 48))
    )
    if kind == "disc":
        x, options["prior"] = x * (np.hypot(*np.mgrid[-24:24, -24:24]) < 18), priors.Support()
    return A, A.intensity(x), x, options


def spectrogram(rng):
    A = ShortTimeFourier(4000, get_window("hann", 64), 16)
    x = simulate.signal(4000, rng.choice(["real", "complex"]), rng)
    return A, A.intensity(x), x, {"tol": 1e-6}


def large():
    peaks = []
    for n in (25_000, 100_000):
        coded, x = (
            CodedDiffraction.random(n, 2, rng=1),
            spikes(n, 50, "complex", np.random.default_rng(2)),
        )
        A = Operator.from_functions(coded.forward, coded.adjoint, n, coded.output_shape)
        work = partial(solve, A, coded.intensity(x), prior=priors.Sparse(50))
        tracemalloc.start()
        error = work().error(x)
        peaks.append(tracemalloc.get_traced_memory()[1] / n)
        tracemalloc.stop()
    outcome = f"error {error:.0e}; {peaks[1]:.0f} bytes an unknown ({peaks[0]:.0f} at n/4)"
    return outcome, "linear memory", show(median_times(work, repeats=1)[0]), ""


def photograph():
    x, A = simulate.photograph((256, 256)), CodedDiffraction.random((256, 256), 1, rng=4)
    x = x * np.sqrt(10**3 / 3 / np.mean(x**2))
    bare = partial(solve, A, simulate.measure(A, x, gain=1, rng=5), domain="nonnegative")
    smooth = partial(bare, prior=priors.TotalVariation())
    error, without = smooth().error(x), bare().error(x)
    outcome = f"error {error:.3f}, {20 * np.log10(without / error):.0f} dB below none"
    return outcome, "0.04, 12 dB", show(median_times(smooth, repeats=1)[0]), ""


def mixture():
    errors, times = [], []
    for seed in range(200):
        rng = np.random.default_rng([8, seed])
        X, beta, signs = (
            rng.standard_normal((2000, 100)),
            rng.standard_normal(100),
            rng.choice([1, -1], 2000),
        )
        y = signs * (X @ beta) + 0.1 * np.linalg.norm(beta) * rng.standard_normal(2000)
        began = time.perf_counter()
        found = MixedLinearRegression().fit(X, y).coef_
        times.append(time.perf_counter() - began)
        told = np.linalg.lstsq(X, signs * y)[0]
        errors.append([np.sum((b * np.sign(b @ beta) - beta) ** 2) for b in (found, told)])
    excess = 10 * np.log10(np.divide(*np.mean(errors, axis=0)))
    return f"{excess:.2f} dB above known labels", "0.5 dB", show(np.median(times)), show(max(times))


def network():
    """Adam takes full batches at the best of several rates, and is stopped once it is there."""
    import torch

    rng = np.random.default_rng(9)
    X = rng.standard_normal((4000, 100))
    y = np.sum((X @ rng.standard_normal((100, 5)) / 10) ** 2, axis=1)
    inputs, targets = (torch.tensor(a[:3000], dtype=torch.float32) for a in (X, y))

    def adam(rate, steps, watch=None):
        torch.manual_seed(0)
        weights = (0.03 * torch.randn(100, 5)).requires_grad_()
        optimiser = torch.optim.Adam([weights], rate)
        for step in range(1, steps + 1):
            optimiser.zero_grad()
            ((inputs @ weights).square().sum(1) - targets).square().mean().backward()
            optimiser.step()
            if watch and watch(weights.detach().numpy()):
                return step
        return steps

    def is_there(weights):
        return (
            np.mean((np.sum((X[3000:] @ weights) ** 2, axis=1) - y[3000:]) ** 2) <= 1e-4 * y.var()
        )

    steps, rate = min((adam(rate, 2000, is_there), rate) for rate in (0.003, 0.01, 0.03, 0.1))
    fit = partial(QuadraticNetwork(5).fit, X[:3000], y[:3000])
    (ours,), (theirs,) = (
        median_times(fit, repeats=15),
        median_times(lambda: adam(rate, steps), repeats=15),
    )
    left = 1 - fit().score(X[3000:], y[3000:])
    plain = adam(1e-3, 20_000, is_there)
    outcome = (
        f"1 − R² = {left:.0e}; Adam takes {theirs / ours:.1f} × at its best rate ({steps} steps), "
    )
    outcome += f"{seconds(lambda: adam(1e-3, plain)) / ours:.0f} × at its default ({plain})"
    return outcome, "1e-4, 10 ×", show(ours), ""
