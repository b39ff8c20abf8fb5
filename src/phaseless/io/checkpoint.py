"""A folder of results: one for each finished part of a batch, and one for a solve under way."""

import hashlib
import json
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from phaseless.answers import Answers, Model
from phaseless.arrays import Array, fixed_rng, gaussian
from phaseless.diagnostics.verdict import Status
from phaseless.errors import InputError
from phaseless.io.destinations import check_destination, make_folder, replacing
from phaseless.io.results import from_record, read_record, record
from phaseless.io.write import Record
from phaseless.job import GivenStart, Job
from phaseless.operators.layout import Layout
from phaseless.problem import Problem
from phaseless.result import Result

_RUNNING = "running.npz"
_EVERY = 2.0  # seconds
_NO_MATTER = (
    "max_iter",
    "progress",
    "callback",
    "device",
    "memory_limit",
    "client",
    "checkpoint",
    "out",
)


class Checkpoint:
    def __init__(self, folder: Path, job: Job) -> None:
        make_folder(folder)
        check_destination(folder / _RUNNING, [".npz"], overwrite=True)
        self.folder, self.job, self._due = folder, job, time.monotonic() + _EVERY
        self._settings = {k: v for k, v in job.settings.items() if k not in _NO_MATTER}
        self._mark = _mark_of(job)

    def resumed(self) -> Job:
        """The job, writing here, and starting where it was stopped."""
        job = replace(self.job, journal=self)
        if job.rank is None:
            return job
        job.monitor.keeper = self._keep_running
        if not (self.folder / _RUNNING).exists():
            return job
        kept = self._read(self.folder / _RUNNING)[1]
        self.job = job = replace(job, steps_before=int(kept.iterations[0]))
        operator = kept.operator or job.operator
        return replace(job, operator=operator, start=GivenStart(kept.x), start_is_given=True)

    def latest_model(self) -> Model | None:
        paths = sorted(self.folder.glob("part-*.npz"), key=lambda path: path.stat().st_mtime_ns)
        return self._read(paths[-1])[1].model if paths else None

    def restore(self, answers: Answers) -> Array:
        done = np.zeros(len(answers.status), bool)
        for path in self.folder.glob(f"part-{_name(answers.model)}-*.npz"):
            systems, part = self._read(path)
            # A limit on the steps may have been raised since.
            if Status.MAX_ITER not in part.status:
                answers.put(systems, part)
                done[systems] = True
        return done

    def keep(self, answers: Answers, systems: Array) -> None:
        self._write(
            f"part-{_name(answers.model)}-{systems[0]:09}.npz", answers.take(systems), systems
        )

    def _keep_running(self, problem: Problem, z: Array) -> None:
        job, systems, began = self.job, problem.meter.systems, time.monotonic()
        # An x is of no use without the parameters that were fitted along with it.
        usable = problem.unfold is not None if job.refine else not problem.opaque
        due = job.monitor.stopped or began > self._due
        if not (usable and due and np.array_equal(systems, np.arange(job.measurements.systems))):
            return
        x, operator = problem.unfold(z) if problem.unfold else (problem.to_x(z), None)
        model = Model(x.dtype.kind != "c", rank=x.shape[1] if x.ndim == 3 else None)
        answers = Answers.blank(job, model, len(x))
        answers.x, answers.operator = x[..., : job.operator.shape[1]], operator
        answers.status[:] = Status.MAX_ITER
        answers.iterations[:] = job.steps_before + len(job.monitor.history)
        if np.isfinite(x).all():
            self._write(_RUNNING, answers, systems)
        self._due = time.monotonic() + max(_EVERY, 20 * (time.monotonic() - began))

    def _write(self, name: str, part: Answers, systems: Array) -> None:
        job, layout = self.job, Layout((len(systems),), leading=True)
        conjugate = part.model.conjugates(job)
        result = Result.assembled(
            part, layout, part.operator or job.operator, conjugate, "", np.zeros(0), job.settings
        )
        marks: Record = {
            "systems": systems,
            "operator_mark": self._mark,
            "data_mark": self._hash(systems),
        }
        with replacing(self.folder / name) as file:
            np.savez(file, **record(result), **marks)

    def _read(self, path: Path) -> tuple[Array, Answers]:
        arrays = read_record(path)
        result, systems = from_record(arrays, path), arrays.get("systems", np.array([-1]))
        changed = [
            name
            for name, value in self._settings.items()
            if result.settings.get(name) != json.loads(json.dumps(value))
        ]
        mark = arrays.get("operator_mark", np.zeros(0))
        if mark.shape != self._mark.shape or not np.allclose(
            mark, self._mark, 0, 1e-6 * abs(self._mark).max()
        ):
            changed.append("A")
        elif not 0 <= systems.min() <= systems.max() < self.job.measurements.systems or arrays[
            "data_mark"
        ] != self._hash(systems):
            changed.append("y")
        if changed:
            raise InputError(
                f"The checkpoint {self.folder} is of a solve with another {' and '.join(changed)}. "
                "Name another folder, or delete this one."
            )
        answers = result._answers
        if fitted := {name: arrays[f"instrument_{name}"] for name in self.job.refine}:
            answers.operator = self.job.operator.with_fitted(fitted)  # type: ignore[attr-defined]
        return systems, answers

    def _hash(self, systems: Array) -> str:
        chunk, digest = self.job.measurements.chunk(systems), hashlib.sha1(usedforsecurity=False)
        for values in (chunk.y, chunk.used, chunk.weights):
            digest.update(b"" if values is None else np.ascontiguousarray(values).data)
        return digest.hexdigest()


def _mark_of(job: Job) -> Array:
    """A few numbers that any change in A would change."""
    rng, operator = fixed_rng(), job.operator
    count = len(getattr(operator, "matrices", "1"))
    u = operator.apply(
        gaussian(rng, (count, operator.shape[1]), np.promote_types(operator.working_dtype, float))
    ).ravel()
    return np.array([u @ gaussian(rng, u.shape, float) for _ in range(3)])


def _name(model: Model) -> str:
    words = ["real" if model.real else "complex", "reference" * model.reference]
    words += ["drift" * (model.drift is not None), f"rank{model.rank}" * bool(model.rank)]
    return "_".join(filter(None, words))
