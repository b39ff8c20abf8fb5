"""The front door."""

import warnings
from collections.abc import Callable, Collection
from contextlib import closing
from inspect import signature
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from phaseless.answers import Answers
from phaseless.arrays import TINY, Array, Seed, norms
from phaseless.auto import solve_automatically
from phaseless.backends.threads import cores
from phaseless.diagnostics.verdict import Status
from phaseless.errors import ConvergenceWarning, InputError, choose
from phaseless.initializers import Start
from phaseless.job import Job, checked_job
from phaseless.losses import Noise
from phaseless.methods import Method
from phaseless.monitor import Snapshot
from phaseless.named import solve_by
from phaseless.operators import MatrixStack
from phaseless.result import Result


def solve(
    A: Any,
    y: ArrayLike,
    *,
    method: str | Method = "auto",
    init: str | Start | ArrayLike | None = None,
    domain: str = "auto",
    tol: float | None = None,
    amplitudes: bool = False,
    mask: ArrayLike | None = None,
    noise: str | Noise = "auto",
    background: str | ArrayLike | None = "auto",
    saturation: str | float | None = "auto",
    prior: Any = None,
    rank: int | str | None = None,
    refine: str | Collection[str] = (),
    max_iter: int | None = None,
    rng: Seed = None,
    callback: Callable[[Snapshot], object] | None = None,
    progress: bool | None = None,
    **unknown: Any,
) -> Result:
    """Find x with y ≈ |A x|², up to a global phase, and say whether it is right.

    Args:
        A: A matrix, a SciPy sparse matrix, a SciPy or PyLops `LinearOperator`, or an `Operator`.
        y: Intensities in the shape of `A @ x`. Further axes make a batch: they follow for a
            matrix, and lead for an imaging operator. NaN entries are left out.
        method: "auto", a name from `methods.METHODS`, or a configured method.
        init: A name from `initializers.STARTS`, a configured start, or an array shaped like x.
        domain: "real", "complex", "nonnegative", or "auto" for what A and the data show.
        tol: The wanted relative error of x: 1e-10, or 1e-5 if A or y is single precision.
        amplitudes: y holds |A x|, not its square.
        mask: True where y is to be used; it may repeat along axes of y.
        noise: "auto", "poisson", "gaussian", "camera", "outliers", or a `Noise`.
        background: A known number or array in the intensities; "auto" fits one if there is one.
        saturation: Values from here up mean "at least this"; "auto" looks for a pile-up.
        prior: What is known of x: an object from `priors`, or a list of them.
        rank: y adds the intensities of so many x, along a last axis of x; "auto" finds how many.
            For a stack of matrices, the dimension of the subspace that all the systems share.
        refine: What to fit of an instrument along with x: "gains", "shifts", "pupil", "probe".
        max_iter: A limit on the steps of each system, retries included.
        rng: A seed or generator. Without one, every call draws the same numbers.
        callback: Gets a `Snapshot` after each step, and ends the solve by returning True.
        progress: Show a bar; by default, on a terminal and for long work only.

    Raises:
        InputError: The input cannot be used.

    Warns:
        ConvergenceWarning: Some system with a signal has not converged.
    """
    for name in unknown:
        choose("option", name, dict.fromkeys(list(signature(solve).parameters)[2:-1], 0))
    job = checked_job(
        A,
        y,
        method=method,
        init=init,
        domain=domain,
        tol=tol,
        amplitudes=amplitudes,
        mask=mask,
        noise=noise,
        background=background,
        saturation=saturation,
        prior=prior,
        rank=rank,
        refine=refine,
        max_iter=max_iter,
        rng=rng,
        callback=callback,
        progress=progress,
    )
    # A system that diverges must not disturb the others: it ends as NaN, and the verdict sees that.
    with cores(job.operator.threaded), closing(job.monitor), np.errstate(all="ignore"):
        answers = solve_automatically(job) if job.method is None else solve_by(job.method, job)
        if not answers.used.any():
            _judge_zero(job, answers)
    if domain == "nonnegative":
        _clip(job, answers)
    result = Result.of(job, answers)
    if not np.all(result.converged | (result.status == Status.NO_SIGNAL)):
        warnings.warn(result.message, ConvergenceWarning, stacklevel=2)
    return result


def unjudged(A: Any, y: ArrayLike, method: str | Method, **options: Any) -> Array:
    """The x of a named method, without the work of a verdict: for experiments with a truth."""
    defaults = solve.__kwdefaults__ or {}
    job = checked_job(A, y, **defaults | options | {"method": method, "progress": False})
    assert job.method is not None
    with cores(job.operator.threaded), np.errstate(all="ignore"):
        x = solve_by(job.method, job, judged=False).x
    return job.measurements.layout.unstack(x, job.operator.input_shape)


def _judge_zero(job: Job, answers: Answers) -> None:
    """A single y of zeros has the exact answer x = 0, if A x = 0 has no other."""
    if isinstance(job.operator, MatrixStack):
        return
    frame = job.prepared.frame(answers.model.real, 1)  # checks A, which nothing has yet used
    chunk = job.measurements.chunk(np.arange(1))
    used = job.measurements.m if chunk.used is None else np.count_nonzero(chunk.used)
    answers.seen, answers.used[0] = frame.seen, used
    if chunk.y.max() <= 0 > chunk.y.min():
        raise InputError(
            "Nothing is left to fit: no intensity is above zero. If y is in dB, pass "
            "10 ** (y / 10); otherwise check the background that was taken off."
        )
    if not job.measurements.layout.batch and not chunk.y.any():
        answers.status[0] = (
            Status.EXACT if frame.determined and used >= frame.columns.width else Status.AMBIGUOUS
        )


def _clip(job: Job, answers: Answers) -> None:
    """Project onto x ≥ 0, which can only bring x closer to a truth that lies there."""
    x = answers.x * np.where(answers.x.sum(axis=1, keepdims=True) < 0, -1, 1)
    moved = norms(np.minimum(x, 0)) / (norms(x) + TINY)
    wrong = moved > 3 * np.maximum(answers.error, job.assumed.tol)
    answers.x[:] = np.maximum(x, 0)
    if wrong.any():
        answers.status[wrong], answers.error[wrong] = Status.STALLED, moved[wrong]
        answers.findings.add("negative")
