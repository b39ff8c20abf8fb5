"""The arguments of `solve`, checked."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from operator import itemgetter
from os import PathLike
from typing import Any

import numpy as np

from phaseless.arrays import Array, fixed_rng, is_single, numeric
from phaseless.conditioning import Prepared
from phaseless.conditioning.subspace import on_support
from phaseless.data.measurements import Measurements
from phaseless.errors import InputError, choose
from phaseless.initializers import STARTS, Random
from phaseless.initializers.simple import ConstantOr
from phaseless.jobs.job import GivenStart, Job
from phaseless.jobs.monitor import Monitor
from phaseless.jobs.placement import Placement, require_room
from phaseless.jobs.settings import plain
from phaseless.likelihoods.deviance import as_likelihood
from phaseless.likelihoods.noise import as_noise
from phaseless.likelihoods.noise_law import Assumptions
from phaseless.methods import Method, as_method
from phaseless.methods.default_start import default_start
from phaseless.operators import Operator
from phaseless.priors import Sparse
from phaseless.priors.knowledge import Knowledge
from phaseless.runtime.devices import Device, home_of
from phaseless.runtime.stored import is_stored

DOMAINS = ("auto", "real", "complex", "nonnegative")


def checked_job(A: Any, y: Any, options: Mapping[str, Any], stages: Sequence[Any]) -> Job:
    """Check all the keywords of `solve`. `stages` is the table of the default strategy."""
    method, init, domain, tol = itemgetter("method", "init", "domain", "tol")(options)
    amplitudes, noise, background = itemgetter("amplitudes", "noise", "background")(options)
    max_iter, rng, callback = itemgetter("max_iter", "rng", "callback")(options)
    choose("domain", domain, dict.fromkeys(DOMAINS))
    stages, method = (
        (method.stages, None) if hasattr(method, "stages") else (stages, as_method(method))
    )
    if tol is not None and not (isinstance(tol, Real) and 0 < float(tol) < 1):
        raise InputError(f"tol is {tol!r}, but must be a relative error between 0 and 1.")
    if max_iter is not None and not (isinstance(max_iter, Integral) and int(max_iter) >= 0):
        raise InputError(f"max_iter is {max_iter!r}, but must be a whole number, 0 or more.")
    if not isinstance(amplitudes, bool | np.bool_):
        raise InputError(f"amplitudes is {amplitudes!r}, but must be True or False.")
    if callback is not None and not callable(callback):
        raise InputError(f"callback is {callback!r}, but must be a function of one argument.")
    for name, what in (("checkpoint", "a folder"), ("out", "a new .npy file")):
        if not isinstance(place := options[name], str | PathLike | None):
            raise InputError(f"{name} must be the name of {what}, not {type(place).__name__}.")
    try:
        rng = fixed_rng() if rng is None else np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise InputError(f"rng is {rng!r}, but must be a seed or a NumPy Generator.") from error
    likelihood = as_likelihood(noise)
    noise = likelihood.noise if likelihood else as_noise(noise)
    if amplitudes and noise.gain == 0:
        # Even noise on amplitudes is, on intensities, noise that grows as shot noise does.
        noise = replace(noise, gain=None, read_noise=0)
    fit_background = isinstance(background, str) and choose(
        "background", background, {"auto": True}
    )

    values = y if is_stored(y) or np.ma.isMaskedArray(y) else numeric(y, "y")
    placement = Placement.of(A, y, values.shape, options)
    operator = placement.operator
    prepared = operator if isinstance(operator, Prepared) else Prepared(operator)
    calibrates = isinstance(options["refine"], str) and options["refine"] == "auto"
    refine = _checked_refine(() if calibrates else options["refine"], prepared.operator)
    joint = bool(refine) or not operator.is_linear
    knowledge = _checked_knowledge(
        options["prior"], prepared.operator, method, joint, home_of(y, A)
    )
    rank = _checked_rank(options["rank"], prepared, knowledge, method, domain, joint)
    measurements = Measurements(
        operator,
        values,
        amplitudes=bool(amplitudes),
        mask=options["mask"],
        background=None if fit_background else background,
        saturation=options["saturation"],
        weights=noise.weights,
    )
    require_room(operator, measurements, rank or 1, streamed=options["out"] is not None)
    if tol is None:
        tol = 1e-5 if is_single(operator.dtype) or measurements.single else 1e-10

    if init is None or isinstance(init, str):
        own = default_start if method is None else STARTS[method.start]
        start = choose("init", init or "auto", {**STARTS, "auto": own})
    elif callable(init):
        start = init
    else:
        guess = _checked_guess(init, operator, measurements, rank)
        start = GivenStart(guess)
        if domain == "auto" and guess.dtype.kind == "c" and guess.imag.any():
            domain = "complex"

    operator = prepared.operator
    real = domain in ("real", "nonnegative")
    if real and operator.ill_conditioned and operator.in_own_basis()[1] is not None:
        raise InputError("This instrument is solved for its complex spectrum: leave domain out.")
    given = not (init is None or (isinstance(init, str) and init == "auto"))
    if joint:
        _check_joint(operator, refine, method, start if given else None, domain, measurements)
    elif measurements.rows is not None and operator.matrices is None:
        prepared = prepared.restricted(measurements.rows)
    if not knowledge.regularisers:
        prepared = on_support(prepared, knowledge.support)
    max_iter = None if max_iter is None else int(max_iter)
    assumed = Assumptions(noise, fit_background, float(tol), likelihood)
    monitor = Monitor(measurements.layout, operator.input_shape, tol, callback, options["progress"])
    if not given and rank == 1 and operator.in_own_basis()[1] is not None:
        start = ConstantOr(start)
    choices = method, given, refine, domain, knowledge, rank, assumed, max_iter
    settings = {name: plain(value) for name, value in options.items()} | {"tol": float(tol)}
    running = measurements, start, rng, monitor, placement.cluster
    plan = *choices, settings, placement.device, stages, given
    calibrates &= not measurements.layout.batch
    return Job(operator, prepared, *plan, *running, calibrates=calibrates)


def _checked_knowledge(
    prior: Any, operator: Operator, method: Method | None, joint: bool, home: Device | None
) -> Knowledge:
    knowledge = Knowledge.of(prior, operator.input_shape, joint, home)
    if knowledge.shrink_wrap and type(operator).autocorrelation is Operator.autocorrelation:
        raise InputError("Only OversampledFourier can find a support: give Support a mask.")
    if operator.matrices is not None and not (knowledge.is_empty and method is None):
        raise InputError("A stack of matrices takes no prior and no named method, only a rank.")
    if method is None:
        return knowledge
    if np.any(operator.setup.get("blur", 0)):
        raise InputError(f"{type(method).__name__} cannot allow for a blur. Leave method out.")
    if knowledge.shrink_wrap or knowledge.regularisers or (knowledge.sparse and not method.sparse):
        raise InputError(
            f"{type(method).__name__} cannot use this prior. Leave method out; for Sparse, "
            "'sparta' and 'thresholded_wf' can."
        )
    return replace(knowledge, sparse=knowledge.sparse or Sparse()) if method.sparse else knowledge


def _checked_rank(
    rank: Any,
    prepared: Prepared,
    knowledge: Knowledge,
    method: Method | None,
    domain: str,
    joint: bool,
) -> int | None:
    operator, auto = prepared.operator, isinstance(rank, str) and rank == "auto"
    if rank is None and operator.matrices is None:
        return 1
    if not (
        auto or rank is None or (isinstance(rank, Integral) and 1 <= int(rank) <= operator.shape[1])
    ):
        raise InputError(f"rank is {rank!r}, but must be 'auto', or from 1 to {operator.shape[1]}.")
    if rank == 1 or operator.matrices is not None:
        return None if auto else 0 if rank is None else int(rank)
    refusals = {
        "an instrument; for a partly coherent probe, give Ptychography modes": (
            operator.ill_conditioned or operator.rugged
        ),
        "refine, or a model that is not linear": joint,
        "any prior but a known Support": not knowledge.is_linear,
        "domain='nonnegative', which a mix of the modes would undo": domain == "nonnegative",
        "a complex x behind a real A, which is a real x of twice the rank": (
            domain == "complex" and not prepared.core.is_complex
        ),
        "a named method unless it is a number": auto and method is not None,
    }
    for cause, applies in refusals.items():
        if applies:
            raise InputError(f"rank does not go with {cause}.")
    return None if auto else int(rank)


def _checked_refine(names: Any, operator: Operator) -> tuple[str, ...]:
    names = (names,) if isinstance(names, str) or not isinstance(names, Iterable) else tuple(names)
    names = tuple(name for name in names if name is not None)
    if names and not operator.parameters:
        raise InputError(
            "This A has no parameters to refine, as Multiplane, the two kinds of ptychography and "
            "Differentiable have. For the drift of a batch, see Noise(drift=True)."
        )
    for name in names:
        choose("parameter to refine", name, dict.fromkeys(sorted(operator.refinable)))
    return tuple(sorted({*names, *operator.missing, *operator.guessed_parts}))


def _check_joint(
    operator: Operator,
    refine: tuple[str, ...],
    method: Method | None,
    start: Any,
    domain: str,
    measurements: Measurements,
) -> None:
    """Refuse what does not go with parameters to fit, or with a model that is not linear."""
    if refine and measurements.layout.batch:
        raise InputError("The parameters of A are found from one system, not from a batch.")
    if method is not None and (others := {*refine} - {*operator.parameters}):
        raise InputError(f"Only method='auto' refines {' and '.join(map(repr, sorted(others)))}.")
    if method is not None and (method.needs_linear_map or method.projects or method.sparse):
        raise InputError(
            f"{type(method).__name__} needs a linear A whose parameters are known. Use a gradient "
            "method such as 'lbfgs', or 'auto'."
        )
    if not operator.is_linear and type(start) in {*map(type, STARTS.values())} - {Random}:
        raise InputError("This start needs a linear A. Leave init out, or give an array.")
    if domain == "complex" and (
        not operator.is_complex or (operator.takes_real and not operator.is_linear)
    ):
        raise InputError("This model takes only a real x: leave domain out.")


def _checked_guess(
    init: Any, operator: Operator, measurements: Measurements, rank: int | None
) -> Array:
    guess = numeric(init, "init")
    if rank != 1 and operator.matrices is None:
        if guess.shape[-1:] != (rank,):
            raise InputError("With a rank, give it as a number, and init a last axis of that size.")
        modes = np.moveaxis(guess, -1, 0)
        return np.stack([_checked_guess(mode, operator, measurements, 1) for mode in modes], axis=1)
    layout = operator.layout(guess.shape, operator.input_shape, "init")
    if layout.batch not in ((), measurements.layout.batch):
        raise InputError(
            f"init is a batch of shape {layout.batch}, but y one of {measurements.layout.batch}. "
            "Give one start, or one for each system."
        )
    if not np.isfinite(guess).all() or not guess.any():
        raise InputError("init must be finite and not all zero: no method can leave zero.")
    return np.broadcast_to(layout.stack(guess), (measurements.systems, operator.shape[1]))
