"""The evidence of Chen and Candès (2017), made anew. Values read from its plots are approximate."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from phaseless import simulate
from phaseless.arrays import Array
from phaseless.data.alignment import align, relative_error
from phaseless.methods import TWF
from phaseless.operators import CodedDiffraction
from phaseless.studies.charts import Chart, Curve
from phaseless.studies.comparison import SUCCESS, estimate
from phaseless.studies.evidence import Evidence, Scale
from phaseless.studies.metasurface import metasurface

RATIOS = 3, 3.5, 4, 4.5, 5, 6
SUCCESS_RATES = {
    ("real", "twf"): (0.28, 0.59, 0.81, 0.94, 0.98, 1),
    ("real", "wf"): (0, 0.03, 0.26, 0.57, 0.84, 0.99),
    ("complex", "twf"): (0, 0.07, 0.69, 0.92, 1, 1),
    ("complex", "wf"): (0, 0, 0, 0.89, 1, 1),
    ("coded diffraction", "twf"): (0, 0.07, 0.95, 1),
}
MASKS = 3, 4, 5, 6
POISSON_OFFSETS = {6: -6.4, 8: -8.0, 10: -9.2}  # relative MSE + SNR, in dB, for each m/n


QUICK, FULL = Scale(300, 5, 8, 2000), Scale(1000, 10, 10, 5000)


def _errors(A: Any, y: Array, x: Array, method: Any, axis: int = 0, **options: Any) -> Array:
    return np.ravel(relative_error(estimate(A, y, method, **options), x, axis))


def _success(kind: str, ratio: float, method: Any, scale: Scale, rng: np.random.Generator) -> float:
    """An error of 1e-5 within 1,000 iterations."""
    n, right = scale.n, []
    for _ in range(scale.matrices):
        if kind == "coded diffraction":
            A: Any = CodedDiffraction.random(1024, int(ratio), rng)
            x, axis = simulate.signal((scale.signals, 1024), rng=rng), 1
        else:
            A = simulate.matrix(round(ratio * n), n, kind, rng)
            x, axis = simulate.signal((n, scale.signals), kind, rng), 0
        errors = _errors(A, simulate.measure(A, x), x, method, axis, tol=SUCCESS, max_iter=1000)
        right.append(errors <= SUCCESS)
    return float(np.mean(right))


def _listed(values: Any, digits: int = 2) -> str:
    return " ".join(f"{value:.{digits}f}" for value in values)


def success_rates(scale: Scale, rng: np.random.Generator) -> Evidence:
    """Success rates of TWF and WF"""
    found = Evidence()
    for kind in ("real", "complex", "coded diffraction"):
        ratios = MASKS if kind == "coded diffraction" else RATIOS
        chart = Chart(kind.capitalize(), "m/n", "success rate")
        for method in ("twf", "wf"):
            ours = [_success(kind, ratio, method, scale, rng) for ratio in ratios]
            chart.curves.append(Curve(method.upper(), ratios, ours))
            if theirs := SUCCESS_RATES.get((kind, method)):
                chart.curves.append(Curve(method.upper(), ratios, theirs, published=True))
            label = f"{kind} {method.upper()}, m/n = {' '.join(map(str, ratios))}"
            found.rows.append((label, _listed(theirs or ()), _listed(ours)))
        found.charts.append(chart)
    return found


def starts(scale: Scale, rng: np.random.Generator) -> Evidence:
    """Plain against truncated spectral start, as n grows"""
    sizes = np.geomspace(100, scale.largest_n, 4).round(-1).astype(int)
    errors: dict[str, list[float]] = {"spectral": [], "truncated": []}
    for n in sizes:
        A, x = simulate.matrix(6 * n, n, "real", rng), simulate.signal((n, 40), "real", rng)
        for init, means in errors.items():
            found = _errors(A, simulate.measure(A, x), x, "twf", init=init, max_iter=0, tol=SUCCESS)
            means.append(found.mean())
    label = f"start, mean error at n = {' '.join(map(str, sizes))}"
    trends = {"spectral": "grows with n", "truncated": "does not"}
    curves = [Curve(init, sizes, means) for init, means in errors.items()]
    return Evidence(
        [(f"{init} {label}", trends[init], _listed(means)) for init, means in errors.items()],
        [Chart("Real Gaussian, m = 6n", "n", "error of the start", "", curves)],
    )


def photograph(scale: Scale, rng: np.random.Generator) -> Evidence:
    """A photograph of 320 × 1280 pixels from 12 masks (not the paper's photograph)"""
    x = simulate.photograph((320, 1280))
    A = CodedDiffraction.random(x.shape, 12, rng)
    y, found = simulate.measure(A, x), Evidence(pictures={"Truth": x})
    for name, init, steps, theirs in (
        ("Plain spectral start", "spectral", 0, 1.41),
        ("Truncated spectral start", "truncated", 0, 0.48),
        ("50 TWF iterations", "truncated", 50, 2.2e-5),
    ):
        z = estimate(A, y, "twf", init=init, max_iter=steps)
        error = relative_error(z, x)
        found.rows.append((f"{name}, error", theirs, error))
        found.pictures[f"{name}: error {error:.2g} (paper {theirs:g})"] = align(z, x).real
    return found


def step_sizes(scale: Scale, rng: np.random.Generator) -> Evidence:
    """The largest stable step, with and without trimming"""
    steps = 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.28, 0.3, 0.35, 0.4
    found = Evidence(charts=[Chart("Real Gaussian, m = 8n", "step μ", "success rate")])
    untrimmed: dict[str, Any] = {"lower": 0, "upper": np.inf, "spread": np.inf}
    for name, rules, theirs in (("trimmed", {}, "0.2 is used"), ("untrimmed", untrimmed, "")):
        rates = [
            _success("real", 8, TWF(step, **rules), scale._replace(matrices=2), rng)
            for step in steps
        ]
        found.charts[0].curves.append(Curve(name, steps, rates))
        stable = [step for step, rate in zip(steps, rates, strict=True) if rate >= 0.9]
        found.rows.append(
            (f"{name}: largest μ with 90% success", theirs, max(stable, default="none"))
        )
    return found


def convergence(scale: Scale, rng: np.random.Generator) -> Evidence:
    """Convergence beside conjugate gradients, and time beside PhaseLift"""
    from scipy.sparse.linalg import cg

    A, x = simulate.matrix(8000, 1000, "real", rng), simulate.signal(1000, "real", rng)
    linear: list[Any] = []
    flow: list[Any] = []
    cg(A.T @ A, A.T @ (A @ x), rtol=1e-11, callback=lambda z: linear.append(relative_error(z, x)))
    estimate(
        A, simulate.measure(A, x), "twf", callback=lambda s: flow.append(relative_error(s.x, x))
    )
    rates = [np.polyfit(range(len(e) - 5), np.log(e[5:]), 1)[0] for e in (linear, flow)]
    curves = [
        Curve("CG on b = Ax, 4 × its iterations", 4 * np.arange(1, len(linear) + 1), linear),
        Curve("TWF", np.arange(1, len(flow) + 1), flow),
    ]
    found = Evidence(
        [("TWF iterations that gain what one of CG gains", 4, rates[0] / rates[1])],
        [Chart("Real Gaussian, m = 8n", "iterations", "error", "y", curves)],
    )
    timing = Chart("Real Gaussian, m = 8n, to 1e-5", "entries of A", "seconds", "xy")
    for name, sizes, theirs in (
        ("TWF", np.geomspace(scale.largest_n / 8, scale.largest_n, 4).astype(int), "1 (linear)"),
        ("PhaseLift", np.array([32, 64, 128, 192]), "above 1"),
    ):
        seconds = [min(_seconds(name.lower(), n, rng) for _ in range(2)) for n in sizes]
        timing.curves.append(Curve(name, 8 * sizes**2, seconds))
        slope = np.polyfit(np.log(8 * sizes[1:] ** 2), np.log(seconds[1:]), 1)[0]
        found.rows.append((f"{name}: time as a power of the size of A", theirs, slope))
    found.charts.append(timing)
    return found


def _seconds(method: str, n: int, rng: np.random.Generator) -> float:
    A = simulate.matrix(8 * n, n, "real", rng)
    y, began = simulate.measure(A, simulate.signal(n, "real", rng)), time.perf_counter()
    estimate(A, y, method, tol=SUCCESS)
    return time.perf_counter() - began


def _told_the_signs(A: Array, y: Array, x: Array) -> Array:
    """The Poisson maximum-likelihood estimate among the z whose A z has the signs of A x."""
    z = x.copy()
    for column, (counts, truth) in enumerate(zip(y.T, x.T, strict=True)):
        for _ in range(12):  # Newton's method, kept off the barriers that positive counts raise
            u = A @ z[:, column]
            step = np.linalg.solve(A.T * (1 + counts / u**2) @ A, A.T @ (counts / u - u))
            crossing = (-(A @ step) / u)[counts > 0].max()
            z[:, column] += step / max(1, 1.1 * crossing)
        z[:, column] = align(z[:, column], truth)
    return z


def _noisy_mse(
    n: int,
    ratio: int,
    snr: float,
    scale: Scale,
    rng: np.random.Generator,
    solver: Any,
    **noise: Any,
) -> float:
    """Relative MSE in dB, over real Gaussian problems."""
    squares = []
    for _ in range(scale.matrices):
        A, x = (
            simulate.matrix(ratio * n, n, "real", rng),
            simulate.signal((n, scale.signals), "real", rng),
        )
        x = np.column_stack([simulate.at_snr(column, snr) for column in x.T])
        y = simulate.measure(A, x, **noise, rng=rng)
        z = solver(A, y, x) if callable(solver) else estimate(A, y, solver, tol=1e-5, domain="real")
        squares.append(np.square(relative_error(z, x, axis=0)))
    return float(10 * np.log10(np.mean(squares)))


def noise(scale: Scale, rng: np.random.Generator) -> Evidence:
    """Accuracy on noisy data"""
    snrs, found = np.array([15, 25, 35, 45, 55]), Evidence()
    poisson, genie, additive = found.charts = [
        Chart(title, "SNR (dB)", "relative MSE (dB)")
        for title in (
            "TWF on Poisson data",
            "Poisson data, n = 100, m = 8n",
            "TWF, Gaussian noise, m = 8n",
        )
    ]
    for ratio, theirs in POISSON_OFFSETS.items():
        mse = np.array([_noisy_mse(scale.n, ratio, snr, scale, rng, "twf", gain=1) for snr in snrs])
        poisson.curves += [
            Curve(f"m = {ratio}n", snrs, mse),
            Curve(f"m = {ratio}n", snrs, theirs - snrs, True),
        ]
        found.rows.append(
            (f"Poisson, m = {ratio}n: MSE + SNR, median (dB)", theirs, np.median(mse + snrs))
        )

    many, curves = scale._replace(signals=2 * scale.signals), {}
    for name, solver in (("TWF", "twf"), ("told the signs", _told_the_signs), ("auto", "auto")):
        curves[name] = np.array(
            [_noisy_mse(100, 8, snr, many, rng, solver, gain=1) for snr in snrs]
        )
        genie.curves.append(Curve(name, snrs, curves[name]))
    for name, theirs in (("TWF", 1.5), ("auto", np.nan)):
        gap = np.median(curves[name] - curves["told the signs"])
        found.rows.append(
            (
                f"{name} above the estimate told the signs (dB)",
                "" if np.isnan(theirs) else theirs,
                gap,
            )
        )

    # With ‖x‖² = 1/3, the mean square of y is 1/3.
    spreads = np.sqrt(10 ** (-snrs / 10) / 3)
    mse = np.array([_noisy_mse(scale.n, 8, 0, scale, rng, "twf", read_noise=s) for s in spreads])
    additive.curves.append(Curve("TWF", snrs, mse))
    found.rows.append(
        ("Gaussian noise: error as a power of SNR", -0.5, np.polyfit(snrs, mse, 1)[0] / 2)
    )
    return found


EXPERIMENTS: dict[str, Callable[[Scale, np.random.Generator], Evidence]] = {
    "success": success_rates,
    "starts": starts,
    "photograph": photograph,
    "steps": step_sizes,
    "convergence": convergence,
    "noise": noise,
    "metasurface": metasurface,
}
