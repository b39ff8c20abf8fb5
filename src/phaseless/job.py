"""The arguments of `solve`, checked."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from phaseless.arrays import Array, fixed_rng, is_single, numeric
from phaseless.conditioning import Prepared
from phaseless.diagnostics.noise_law import Assumptions
from phaseless.errors import InputError, choose
from phaseless.initializers import STARTS, Start
from phaseless.losses.noise import as_noise
from phaseless.measurements import Measurements
from phaseless.meter import Budget
from phaseless.methods import Method, as_method
from phaseless.monitor import Monitor
from phaseless.operators import Operator, as_operator
from phaseless.operators.instrument import Instrument
from phaseless.problem import Problem

DOMAINS = ("auto", "real", "complex", "nonnegative")


@dataclass(frozen=True)
class Job:
    operator: Operator  # as the user gave it
    prepared: Prepared
    measurements: Measurements
    method: Method | None  # None for the default strategy
    start: Start
    start_is_given: bool
    refine: tuple[str, ...]
    domain: str
    assumed: Assumptions
    max_iter: int | None
    rng: np.random.Generator
    monitor: Monitor

    def budget(self) -> Budget:
        left = 0 if self.monitor.stopped else np.inf if self.max_iter is None else self.max_iter
        return Budget(left, self.monitor.watch)


def checked_job(
    A: Any,
    y: Any,
    *,
    method: Any,
    init: Any,
    domain: Any,
    tol: Any,
    amplitudes: Any,
    mask: Any,
    noise: Any,
    background: Any,
    saturation: Any,
    refine: Any,
    max_iter: Any,
    rng: Any,
    callback: Any,
    progress: Any,
) -> Job:
    choose("domain", domain, dict.fromkeys(DOMAINS))
    method = as_method(method)
    if tol is not None and not (isinstance(tol, Real) and 0 < float(tol) < 1):
        raise InputError(f"tol is {tol!r}, but must be a relative error between 0 and 1.")
    if max_iter is not None and not (isinstance(max_iter, Integral) and int(max_iter) >= 0):
        raise InputError(f"max_iter is {max_iter!r}, but must be a whole number, 0 or more.")
    if not isinstance(amplitudes, bool | np.bool_):
        raise InputError(f"amplitudes is {amplitudes!r}, but must be True or False.")
    if callback is not None and not callable(callback):
        raise InputError(f"callback is {callback!r}, but must be a function of one argument.")
    try:
        rng = fixed_rng() if rng is None else np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise InputError(f"rng is {rng!r}, but must be a seed or a NumPy Generator.") from error
    noise = as_noise(noise)
    if amplitudes and noise.gain == 0:
        # Even noise on amplitudes is, on intensities, noise that grows as shot noise does.
        noise = replace(noise, gain=None, read_noise=0)
    fit_background = isinstance(background, str) and choose(
        "background", background, {"auto": True}
    )

    operator = as_operator(A, numeric(y, "y").shape)
    prepared = operator if isinstance(operator, Prepared) else Prepared(operator)
    measurements = Measurements(
        operator,
        y,
        amplitudes=bool(amplitudes),
        mask=mask,
        background=None if fit_background else background,
        saturation=saturation,
        weights=noise.weights,
    )
    if tol is None:
        tol = 1e-5 if is_single(operator.dtype) or measurements.single else 1e-10

    if init is None or isinstance(init, str):
        name = "optimal" if method is None else method.start
        start = choose("init", name if init in (None, "auto") else init, STARTS)
    elif callable(init):
        start = init
    else:
        guess = _checked_guess(init, operator, measurements)
        start = _Given(guess)
        if domain == "auto" and guess.dtype.kind == "c" and guess.imag.any():
            domain = "complex"

    operator = prepared.operator
    real = domain in ("real", "nonnegative")
    if real and isinstance(operator, Instrument) and operator.in_own_basis()[1] is not None:
        raise InputError("This instrument is solved for its complex spectrum: leave domain out.")
    refine = _checked_refine(refine, operator, method, measurements)
    if measurements.rows is not None:
        prepared = prepared.restricted(measurements.rows)
    max_iter = None if max_iter is None else int(max_iter)
    assumed = Assumptions(noise, fit_background, float(tol))
    monitor = Monitor(measurements.layout, operator.input_shape, tol, callback, progress)
    given = not (init is None or (isinstance(init, str) and init == "auto"))
    choices = method, start, given, refine, domain
    return Job(operator, prepared, measurements, *choices, assumed, max_iter, rng, monitor)


def _checked_refine(
    names: Any, operator: Operator, method: Method | None, measurements: Measurements
) -> tuple[str, ...]:
    names = (names,) if isinstance(names, str) or not isinstance(names, Iterable) else tuple(names)
    names = tuple(name for name in names if name is not None)
    if not names and getattr(operator, "probe_is_known", True):
        return ()
    if not isinstance(operator, Instrument):
        raise InputError(
            "This A has no parameters to refine: only Multiplane, FourierPtychography and "
            "Ptychography do. For the drift of a batch, see Noise(drift=True)."
        )
    for name in names:
        choose("parameter to refine", name, operator.parameters)
    if method is not None or measurements.layout.batch:
        raise InputError(
            "An instrument's parameters are found only by method='auto', from one system."
        )
    return names


def _checked_guess(init: Any, operator: Operator, measurements: Measurements) -> Array:
    guess = numeric(init, "init")
    layout = operator.layout(guess.shape, operator.input_shape, "init")
    if layout.batch not in ((), measurements.layout.batch):
        raise InputError(
            f"init is a batch of shape {layout.batch}, but y one of {measurements.layout.batch}. "
            "Give one start, or one for each system."
        )
    if not np.isfinite(guess).all() or not guess.any():
        raise InputError("init must be finite and not all zero: no method can leave zero.")
    return np.broadcast_to(layout.stack(guess), (measurements.systems, operator.shape[1]))


@dataclass(frozen=True)
class _Given:
    guess: Array

    def __call__(self, problem: Problem, rng: np.random.Generator) -> Array:
        return problem.to_z(self.guess[problem.meter.systems])
