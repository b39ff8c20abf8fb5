"""Methods side by side."""

import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from phaseless import simulate
from phaseless.arrays import Array, Seed, fixed_rng, numeric
from phaseless.data.alignment import relative_error
from phaseless.errors import ConvergenceWarning, InputError
from phaseless.jobs.monitor import Snapshot
from phaseless.methods import SCAN_METHODS, as_method
from phaseless.operators import Operator
from phaseless.operators.probing import well_lit
from phaseless.result import Result
from phaseless.solve import solve, unjudged
from phaseless.studies.charts import Chart, Curve
from phaseless.studies.tables import markdown_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SUCCESS = 1e-5
DEFAULT_METHODS = ("auto", "twf", "wf", "raf", "raar")


@dataclass(frozen=True, eq=False)
class Trace:
    """One method on the problem: the state after each step, and the result."""

    seconds: Array
    """Since the call, without the time taken to record them. The first is the set-up."""
    passes: Array
    errors: Array
    """From the truth; without one, the residual of the amplitudes."""
    result: Result


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    traces: dict[str, Trace]
    refusals: dict[str, str]
    """Why a method could not run on this problem."""
    has_truth: bool
    ratios: Sequence[float]
    success: dict[str, Array]
    """The share of trials with an error up to 1e-5, at each of `ratios`."""
    snrs: Sequence[float]
    noisy_error: dict[str, Array]
    """The root mean square error on Poisson data, at each of `snrs`."""

    @property
    def _measure(self) -> str:
        return "error" if self.has_truth else "residual"

    def table(self) -> str:
        header = "method", "status", self._measure, "steps", "passes", "set-up (ms)", "total (ms)"
        rows: list[Sequence[Any]] = [
            (
                *(name, trace.result.status.name, float(trace.errors[-1])),
                *(trace.result.iterations, trace.result.passes),
                *(f"{1e3 * seconds:.1f}" for seconds in trace.seconds[[0, -1]]),
            )
            for name, trace in self.traces.items()
        ]
        parts = [
            markdown_table(header, rows),
            *(f"Not run: {why}" for why in self.refusals.values()),
        ]
        for title, columns, values in (
            ("success at m/n", self.ratios, self.success),
            ("error at SNR (dB)", self.snrs, self.noisy_error),
        ):
            if len(columns):
                rows = [(name, *row.tolist()) for name, row in values.items()]
                parts.append(markdown_table((title, *(f"{c:g}" for c in columns)), rows))
        return "\n\n".join(parts)

    __repr__ = table

    def plot(self) -> "Figure":
        from phaseless.plots.charts import draw

        def chart(*labels: Any, curves: Mapping[str, tuple[ArrayLike, ArrayLike]]) -> Chart:
            title, x_label, y_label, log = labels
            return Chart(title, x_label, y_label, log, [Curve(n, *xy) for n, xy in curves.items()])

        traces = self.traces.items()
        times = {name: (trace.seconds, trace.errors) for name, trace in traces}
        passes = {name: (trace.passes, trace.errors) for name, trace in traces}
        charts = [
            chart("Against time, set-up included", "seconds", self._measure, "xy", curves=times),
            chart("Against passes, start included", "passes", self._measure, "xy", curves=passes),
        ]
        if len(self.ratios):
            success = {name: (self.ratios, row) for name, row in self.success.items()}
            charts.append(chart("Exact data", "m/n", "share solved to 1e-5", "", curves=success))
        if len(self.snrs):
            noisy = {name: (self.snrs, row) for name, row in self.noisy_error.items()}
            charts.append(chart("Poisson data", "SNR (dB)", "error", "y", curves=noisy))
        return draw(charts)


def compare(
    A: Any = None,
    y: ArrayLike | None = None,
    x: ArrayLike | None = None,
    *,
    methods: Sequence[Any] | Mapping[str, Any] = DEFAULT_METHODS,
    n: int = 100,
    ratio: float = 8,
    ratios: Sequence[float] | None = None,
    snrs: Sequence[float] | None = None,
    trials: int = 10,
    rng: Seed = None,
    **options: Any,
) -> Comparison:
    """Run methods on one system: the user's own, or else a Gaussian one of `ratio` · n × n.

    Args:
        x: The truth, if known. With it, y may be left out.
        methods: Names, `Method` classes or objects; or a mapping from labels to these.
        ratios: The m/n at which to count successes, in so many Gaussian `trials`.
        snrs: The levels of Poisson noise, in dB, at which to find the error in such trials.
            Both have defaults for a simulated problem, and are empty for the user's own.
        options: For `solve`. `init` gives all the methods one and the same start.
    """
    is_scan = methods is DEFAULT_METHODS and getattr(A, "steps_by_frames", False)
    labelled = _labelled(["auto", *SCAN_METHODS] if is_scan else methods)
    rng = fixed_rng() if rng is None else np.random.default_rng(rng)
    if min(n, trials) < 1 or not ratio > 0:
        raise InputError("n, trials and ratio must be positive.")
    if (A is None) != (y is None and x is None):
        raise InputError(
            "Give A with y or x for a problem of your own, or none for a simulated one."
        )
    domain = "real" if options.get("domain") in ("real", "nonnegative") else "complex"
    if A is None:
        A, x = _gaussian(n, ratio, domain, rng)
        ratios = (1.5, 2, 2.5, 3, 4, 5, 6) if ratios is None else ratios
        snrs = (15, 25, 35, 45, 55) if snrs is None else snrs
    ratios, snrs = (tuple(() if values is None else values) for values in (ratios, snrs))
    y = simulate.measure(A, x) if y is None and x is not None else numeric(y, "y")

    traces, refusals = _traces(A, y, x, labelled, options)
    running = {name: labelled[name] for name in traces}
    shared = {key: options[key] for key in ("max_iter",) if key in options}
    if isinstance(options.get("init"), str) or callable(options.get("init")):
        shared["init"] = options["init"]

    def errors(ratio: float, snr: float | None) -> Array:
        return _errors(running, n, ratio, domain, snr, trials, rng, shared)

    exact = np.reshape([errors(at, None) for at in ratios], (len(ratios), len(running), trials))
    noisy = np.reshape([errors(ratio, snr) for snr in snrs], (len(snrs), len(running), trials))
    success = dict(zip(running, (exact <= SUCCESS).mean(axis=2).T, strict=True))
    noisy_error = dict(zip(running, np.sqrt((noisy**2).mean(axis=2)).T, strict=True))
    return Comparison(traces, refusals, x is not None, ratios, success, snrs, noisy_error)


def _labelled(methods: Sequence[Any] | Mapping[str, Any]) -> dict[str, Any]:
    def label(method: Any) -> str:
        return method if isinstance(method, str) else getattr(method, "__name__", repr(method))

    if not isinstance(methods, Mapping):
        methods = {label(m): m for m in ([methods] if isinstance(methods, str) else methods)}
    if not methods:
        raise InputError("methods is empty: name at least one.")
    for method in methods.values():
        as_method(method)  # refuses a wrong one before any has run
    return dict(methods)


def _gaussian(n: int, ratio: float, domain: str, rng: np.random.Generator) -> tuple[Array, Array]:
    return simulate.matrix(max(1, round(ratio * n)), n, domain, rng), simulate.signal(
        n, domain, rng
    )


def _traces(
    A: Any, y: Array, x: ArrayLike | None, methods: dict[str, Any], options: dict[str, Any]
) -> tuple[dict[str, Trace], dict[str, str]]:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        # Bad input ends here. Also, a start by name may differ with a method's own coordinates.
        brief: dict[str, Any] = options | {"max_iter": 0}
        start = solve(A, y, method="lbfgs", **brief)
        if np.ndim(start.status):
            raise InputError("compare takes one system, not a batch: pass one column of y.")
        if x is not None:
            start.error(x)
        if options.get("init") is not None:
            options = options | {"init": start.x}
        brief = options | {"max_iter": 1}
        traces, refusals = {}, {}
        for name, method in methods.items():
            try:
                solve(A, y, method=method, **brief)  # loads any kernels
            except InputError as error:
                refusals[name] = str(error)
            else:
                traces[name] = _trace(A, y, x, method, options, start)
    return traces, refusals


def _trace(
    A: Any, y: Array, x: ArrayLike | None, method: Any, options: dict[str, Any], any_result: Result
) -> Trace:
    used, stated = any_result.used, any_result.operator
    measured = np.maximum(y[used], 0).astype(float) ** (1 if options.get("amplitudes") else 0.5)
    conjugate = not stated.is_complex
    steps: list[tuple[float, float, float]] = []
    began = time.perf_counter()

    def distance(z: Array, model: Operator) -> float:
        if x is not None and model.has_twins:
            seen = well_lit(model.column_energy(np.ones(1)))
            near = np.ravel(x) * seen
            return float(relative_error(model.nearest_twin(z, near) * seen, near))
        if x is not None:
            seen = any_result.seen
            return float(relative_error(z * seen, np.asarray(x) * seen, conjugate=conjugate))
        miss = np.sqrt(model.intensity(z))[used] - measured
        return float(np.linalg.norm(miss) / np.linalg.norm(measured))

    def record(state: Snapshot) -> None:
        nonlocal began
        paused = time.perf_counter()
        found = state.parameters
        model = stated.with_fitted(found) if found else stated
        model.has_twins = stated.has_twins
        steps.append((paused - began, state.passes, distance(state.x, model)))
        began += time.perf_counter() - paused

    result = solve(A, y, method=method, callback=record, progress=False, **options)
    # A named method ends with its last step: the verdict that follows is not its own work.
    seconds = steps[-1][0] if steps and method != "auto" else time.perf_counter() - began
    steps.append((seconds, result.passes, distance(result.x, result.operator)))
    times, passes, errors = np.array(steps).T
    return Trace(times, passes, errors, result)


def _errors(
    methods: dict[str, Any],
    n: int,
    ratio: float,
    domain: str,
    snr: float | None,
    trials: int,
    rng: np.random.Generator,
    options: dict[str, Any],
) -> Array:
    """(methods, trials); every method meets the same problems."""
    errors = np.full((len(methods), trials), np.nan)
    for trial in range(trials):
        A, x = _gaussian(n, ratio, domain, rng)
        x = x if snr is None else simulate.at_snr(x, snr)
        y = simulate.measure(A, x, gain=snr is not None, rng=rng)
        for row, method in enumerate(methods.values()):
            errors[row, trial] = relative_error(
                estimate(A, y, method, domain=domain, tol=1e-6, **options), x
            )
    return errors


def estimate(A: Any, y: Array, method: Any, **options: Any) -> Array:
    """The x of any method, right or wrong."""
    if method != "auto":
        return unjudged(A, y, method, **options)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return solve(A, y, progress=False, **options).x
