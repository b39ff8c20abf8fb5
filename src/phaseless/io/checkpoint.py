"""A folder of results: one for each finished part of a batch, and one for a solve under way."""

import json
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from phaseless.arrays import Array, download, is_single
from phaseless.data.layout import Layout
from phaseless.diagnostics.verdict import Evidence, Status
from phaseless.errors import InputError
from phaseless.io import fingerprints
from phaseless.io.destinations import check_destination, make_folder, write_file
from phaseless.io.results import from_record, read_record, record
from phaseless.io.write import Record
from phaseless.jobs.job import GivenStart, Job
from phaseless.jobs.solutions import Hypothesis, Solutions
from phaseless.problems.linear import Problem
from phaseless.result import Result
from phaseless.strategy.record import clipped, with_positive_sum

_RUNNING = "running.npz"
_EVERY = 2.0  # seconds
_SINGLE, _DOUBLE = 1e-6, 1e-12  # by how much rounding may move a mark from machine to machine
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
    def __init__(self, folder: Path, job: Job, options: Mapping[str, Any]) -> None:
        make_folder(folder)
        check_destination(folder / _RUNNING, [".npz"], overwrite=True)
        self.folder, self.job, self._due = folder, job, time.monotonic() + _EVERY
        self._settings = {k: v for k, v in job.settings.items() if k not in _NO_MATTER}
        self._mark = fingerprints.of_operator(job)
        marks = {name: fingerprints.of_option(options[name]) for name in self._settings}
        self._option_marks = {name: mark for name, mark in marks.items() if mark}

    def resumed(self) -> Job:
        """The job, writing here, and starting where it was stopped."""
        job = replace(self.job, journal=self)
        if job.rank is None:
            return job
        job.monitor.keeper = self._keep_running
        for path in self.folder.glob("part-*.npz") if job.operator.setup else ():
            if Status.MAX_ITER not in (part := self._read(path)[1]).status:
                return job.with_model(part.operator or job.operator)  # x may have a new shape
        if not (self.folder / _RUNNING).exists():
            return job
        kept = self._read(self.folder / _RUNNING)[1]
        self.job = job = replace(job, steps_before=int(kept.iterations[0]))
        if kept.operator is not None:
            freed = {*kept.fitted} & kept.operator.parameters.keys()
            refine = tuple(sorted({*job.refine, *freed}))
            job = replace(job.with_model(kept.operator), refine=refine, stated=job.operator)
        return replace(job, start=GivenStart(kept.x), start_is_given=True)

    def latest_hypothesis(self) -> Hypothesis | None:
        paths = sorted(self.folder.glob("part-*.npz"), key=lambda path: path.stat().st_mtime_ns)
        return self._read(paths[-1])[1].hypothesis if paths else None

    def restore(self, solutions: Solutions) -> Array:
        done = np.zeros(len(solutions.status), bool)
        for path in self.folder.glob(f"part-{_name(solutions.hypothesis)}-*.npz"):
            systems, part = self._read(path)
            # A limit on the steps may have been raised since.
            if Status.MAX_ITER not in part.status:
                solutions.put(systems, part)
                done[systems] = True
        return done

    def keep(self, solutions: Solutions, systems: Array) -> None:
        self._write(
            f"part-{_name(solutions.hypothesis)}-{systems[0]:09}.npz",
            solutions.take(systems),
            systems,
        )

    def _keep_running(self, problem: Problem, z: Array) -> None:
        job, systems, began = self.job, problem.counters.systems, time.monotonic()
        due = problem.has_estimate and (job.monitor.stopped or began > self._due)
        if not (due and np.array_equal(systems, np.arange(job.measurements.systems))):
            return
        x, found = problem.to_x(z := download(z)), problem.parameters_at(z)
        stated = job.operator.parameters | job.operator.setup
        changed = (k for k, v in found.items() if not np.array_equal(v, stated[k]))
        fitted = {name: found[name] for name in {*job.refine, *changed} & found.keys()}
        fitted.pop("background", None)  # it is soon found again, and would have to be taken off y
        operator = job.operator.with_fitted(fitted) if fitted else None
        hypothesis = Hypothesis(x.dtype.kind != "c", rank=x.shape[1] if x.ndim == 3 else None)
        solutions = Solutions.blank(job, hypothesis, len(x))
        width = (operator or job.operator).shape[1]
        solutions.x, solutions.seen = x[..., :width], np.ones(width, bool)
        solutions.operator, solutions.fitted = operator, tuple(fitted)
        solutions.conclude(systems, Evidence.of_nothing(len(x)))
        solutions.iterations[:] = job.steps_before + len(job.monitor.history)
        if np.isfinite(x).all():
            self._write(_RUNNING, solutions, systems)
        self._due = time.monotonic() + max(_EVERY, 20 * (time.monotonic() - began))

    def _write(self, name: str, part: Solutions, systems: Array) -> None:
        job, layout = self.job, Layout((len(systems),), leading=True)
        conjugate = part.hypothesis.conjugates(job)
        result = Result.assembled(
            part, layout, part.operator or job.operator, conjugate, "", np.zeros(0), job.settings
        )
        marks: Record = {
            "systems": systems,
            "operator_mark": self._mark,
            "data_mark": fingerprints.of_data(job.measurements, systems),
            "option_marks": json.dumps(self._option_marks),
            "denoiser_mark": fingerprints.of_denoisers(job, part.x[0]),
        }
        arrays = record(result) | marks
        write_file(self.folder / name, lambda file: np.savez(file, **arrays), overwrite=True)

    def _read(self, path: Path) -> tuple[Array, Solutions]:
        arrays = read_record(path)
        result, systems = from_record(arrays, path), arrays.get("systems", np.array([-1]))
        if changed := [*dict.fromkeys(self._changes(arrays, result, systems))]:
            raise InputError(
                f"The checkpoint {self.folder} is of a solve with another {' and '.join(changed)}. "
                "Name another folder, or delete this one."
            )
        solutions = result._solutions
        if "option_marks" not in arrays and path.name != _RUNNING:
            _finish(self.job, solutions)
        names = solutions.fitted or self.job.refine
        if fitted := {name: arrays[f"instrument_{name}"] for name in names}:
            solutions.operator = self.job.operator.with_fitted(fitted)
        return systems, solutions

    def _changes(self, arrays: Record, result: Result, systems: Array) -> Iterator[str]:
        """Yield the names of the inputs that differ from those of a kept result."""
        job, marks = self.job, json.loads(str(arrays.get("option_marks", "{}")))
        for name, value in json.loads(json.dumps(self._settings)).items():
            if (name, value) == ("refine", "auto") and "option_marks" not in arrays:
                value = []  # the default of 0.1.0
            is_same = _stated(result.settings.get(name)) == _stated(value)
            if not is_same or marks.get(name) != self._option_marks.get(name):
                yield name
        # A change in A that is far below the wanted error does not matter.
        least = _SINGLE if is_single(job.operator.dtype) else _DOUBLE
        closeness = np.clip(job.assumed.tol / 10, least, _SINGLE)
        if not _agree(arrays.get("operator_mark", ()), self._mark, closeness):
            yield "A"
        elif not 0 <= systems.min() <= systems.max() < job.measurements.systems or arrays[
            "data_mark"
        ] != fingerprints.of_data(job.measurements, systems):
            yield "y"
        elif not _agree(
            arrays.get("denoiser_mark", ()),
            fingerprints.of_denoisers(job, result._solutions.x[0]),
            10 * _SINGLE,
        ):
            yield "prior"


def _finish(job: Job, part: Solutions) -> None:
    """Migrate a part of 0.1.0, which fixed the global phase and the sign only after storing it."""
    if job.method is None:
        reference = np.zeros_like(part.x[..., :1]) if part.x.ndim == 3 else part.reference[:, None]
        whole = with_positive_sum(job, np.append(part.x, reference, axis=-1), part.x.shape[-1])
        part.x, part.reference = whole[..., :-1], whole.reshape(len(whole), -1)[:, -1]
    if job.domain == "nonnegative":
        part.x, wrong, moved = clipped(job, part.x, part.error)
        none = np.zeros(np.count_nonzero(wrong), bool)
        negative = {"negative": moved[wrong]} if wrong.any() else {}
        part.conclude(wrong, Evidence(~none, none, part.error[wrong], findings=negative))


def _stated(setting: Any) -> Any:
    """Drop the fields that are None, which an earlier release may not have had."""
    if isinstance(setting, dict):
        return {name: _stated(value) for name, value in setting.items() if value is not None}
    return [_stated(item) for item in setting] if isinstance(setting, list) else setting


def _agree(kept: Any, mark: Array, closeness: float) -> bool:
    size = abs(mark).max(initial=0)
    return np.shape(kept) == mark.shape and np.allclose(kept, mark, 0, closeness * size)


def _name(hypothesis: Hypothesis) -> str:
    words = ["real" if hypothesis.real else "complex", "reference" * hypothesis.reference]
    words += [
        "drift" * (hypothesis.drift is not None),
        f"rank{hypothesis.rank}" * bool(hypothesis.rank),
    ]
    return "_".join(filter(None, words))
