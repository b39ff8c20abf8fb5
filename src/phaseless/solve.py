"""The front door."""

import warnings
from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import Array, Seed, library_of
from phaseless.diagnostics.verdict import Status
from phaseless.errors import ConvergenceWarning, InputError, choose
from phaseless.initializers import Start
from phaseless.jobs.checks import checked_job
from phaseless.jobs.monitor import Snapshot
from phaseless.likelihoods import Likelihood, Noise
from phaseless.methods import Method
from phaseless.result import Result
from phaseless.runtime import memory
from phaseless.runtime.devices import home_of
from phaseless.runtime.threads import cores
from phaseless.strategy.batch import solve_automatically
from phaseless.strategy.conjugation import share_conjugation
from phaseless.strategy.named import solve_by
from phaseless.strategy.record import record_darkness
from phaseless.strategy.table import STAGES, Strategy


def solve(
    A: Any,
    y: ArrayLike,
    *,
    method: str | Method | Strategy = "auto",
    init: str | Start | ArrayLike | None = None,
    domain: str = "auto",
    tol: float | None = None,
    amplitudes: bool = False,
    mask: ArrayLike | None = None,
    noise: str | Noise | Likelihood = "auto",
    background: str | ArrayLike | None = "auto",
    saturation: str | float | None = "auto",
    prior: Any = None,
    rank: int | str | None = None,
    refine: str | Collection[str] = "auto",
    max_iter: int | None = None,
    rng: Seed = None,
    callback: Callable[[Snapshot], object] | None = None,
    progress: bool | None = None,
    device: Any = None,
    memory_limit: float | str | None = None,
    client: Any = None,
    checkpoint: str | Path | None = None,
    out: str | Path | None = None,
    **unknown: Any,
) -> Result:
    """Find x with y ≈ |A x|², up to a global phase, and say whether it is right.

    Args:
        A: A matrix, a SciPy sparse matrix, a SciPy or PyLops `LinearOperator`, or an `Operator`.
        y: Intensities in the shape of `A @ x`. Further axes make a batch: they follow for a
            matrix, and lead for an imaging operator. NaN entries are left out.
        method: "auto", a name from `methods.METHODS`, a configured method, or a `Strategy`.
        init: A name from `initializers.STARTS`, a configured start, or an array shaped like x.
        domain: "real", "complex", "nonnegative", or "auto" for what A and the data show.
        tol: The wanted relative error of x: 1e-10, or 1e-5 if A or y is single precision.
        amplitudes: y holds |A x|, not its square.
        mask: True where y is to be used; it may repeat along axes of y.
        noise: "auto", "poisson", "gaussian", "camera", "outliers", a `Noise`, or a `Likelihood`.
        background: A known number or array in the intensities; "auto" fits one if there is one.
        saturation: Values from here up mean "at least this"; "auto" looks for a pile-up.
        prior: What is known of x: an object from `priors`, or a list of them.
        rank: y adds the intensities of so many x, along a last axis of x; "auto" finds how many.
            For a stack of matrices, the dimension of the subspace that all the systems share.
        refine: The parameters of A to fit along with x, such as "gains", "shifts" or "probe".
            With "auto", an instrument frees those that predict held-out data better.
        max_iter: A limit on the steps of each system, retries included.
        rng: A seed or generator. Without one, every call draws the same numbers.
        callback: Gets a `Snapshot` after each step, and ends the solve by returning True.
        progress: Show a bar; by default, on a terminal and for long work only.
        device: "cuda" or "cuda:N" runs the passes on a GPU; by default, where y or A is.
        memory_limit: Bytes, or a size such as "2 GB"; by default 80% of what is free.
        client: A `dask.distributed.Client`, whose workers share a batch or the rows of A.
        checkpoint: A folder that keeps what is solved, so that the same call goes on from there.
        out: A new .npy file that takes x as it is found, in place of the memory.

    Raises:
        InputError: The input cannot be used.

    Warns:
        ConvergenceWarning: Some system with a signal has not converged.
    """
    options = {name: value for name, value in locals().items() if name in DEFAULTS}
    for name in unknown:
        choose("option", name, dict.fromkeys(DEFAULTS, 0))
    _refuse_gaps(A=A, y=y, mask=mask, background=background, init=init)
    with ExitStack() as stack:
        stack.enter_context(memory.limited(memory_limit))
        job = checked_job(A, y, options, STAGES)
        stack.enter_context(cores(job.operator.threaded))
        # A system that diverges must not disturb the others: the verdict sees its NaN.
        stack.enter_context(np.errstate(all="ignore"))
        stack.enter_context(job.monitor.listening())
        if out is not None:
            from phaseless.io.streaming import Stream

            job = replace(job, out=(stream := stack.enter_context(Stream(Path(out)))))
        if checkpoint is not None:
            from phaseless.io.checkpoint import Checkpoint

            job = Checkpoint(Path(checkpoint), job, options).resumed()
        solutions = solve_automatically(job) if job.method is None else solve_by(job.method, job)
        if not solutions.used.any() and not job.monitor.stopped:
            record_darkness(job, solutions)
        share_conjugation(job, solutions)
        if out is not None:
            solutions.keep_in(stream.finish(solutions.file), job.measurements.layout)
        known = {"prior": prior, "domain": domain, "tol": job.assumed.tol, "progress": False}
        known["refine"] = ()
        result = replace(Result.of(job, solutions, home_of(y, A)), _options=known)
        if out is not None:
            result = replace(result, x=solutions.file)
    if not np.all(result.converged | (result.status == Status.NO_SIGNAL)):
        warnings.warn(result.message, ConvergenceWarning, stacklevel=2)
    return result


DEFAULTS = solve.__kwdefaults__ or {}


def _refuse_gaps(**arrays: Any) -> None:
    """HDF5 would answer with zeros for the values of a data set that were never written."""
    for name, array in arrays.items():
        if library_of(array) == "h5py":
            from phaseless.io.formats.hdf5_gaps import gaps_in
            from phaseless.io.read import reading

            with reading(array.file.filename):
                if gaps_in(array) is not None:
                    raise InputError(
                        f"{name} has values that were never written. Read it by phaseless.load, "
                        "which gives NaN for them."
                    )


def unjudged(A: Any, y: ArrayLike, method: str | Method, **options: Any) -> Array:
    """The x of a named method, without the work of a verdict: for experiments with a truth."""
    job = checked_job(A, y, DEFAULTS | options | {"method": method, "progress": False}, STAGES)
    assert job.method is not None
    with cores(job.operator.threaded), np.errstate(all="ignore"):
        x = solve_by(job.method, job, judged=False).x
    return job.measurements.layout.unstack(x, job.operator.input_shape)
