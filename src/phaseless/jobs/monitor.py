"""Who watches a solve: the history, the user's callback and the progress bar."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from math import log, prod, sqrt
from typing import Any

import numpy as np

from phaseless.arrays import Array, Shape, copy_of, download
from phaseless.data.layout import Layout
from phaseless.problems.linear import Problem

_PATIENCE = 0.5  # seconds before a bar appears unasked
_WORTH_KEEPING = 0.25  # seconds of work


@dataclass(frozen=True)
class Snapshot:
    """What `callback` is given after each step."""

    iteration: int
    """Steps so far, over all attempts and chunks."""
    residual: float
    """The root mean square misfit of the running method's own loss, relative to y."""
    passes: float
    """Spent so far on the first of `systems`."""
    systems: Array
    """The flat indices in the batch of the systems that are being worked on."""
    _estimate: Callable[[], Array] = field(repr=False)
    _parameters: Callable[[], dict[str, Array]] = field(repr=False)

    @property
    def x(self) -> Array:
        """The estimate; in a batch, a stack with one for each of `systems`."""
        return self._estimate()

    @property
    def parameters(self) -> dict[str, Array]:
        """The model's parameters that go with `x`, by name."""
        return {name: np.array(value) for name, value in self._parameters().items()}


class Monitor:
    def __init__(
        self,
        layout: Layout,
        shape: Shape,
        tol: float,
        callback: Callable[[Snapshot], object] | None,
        progress: bool | None,
    ) -> None:
        self.layout, self.shape, self.tol, self.callback = layout, shape, tol, callback
        self.history: list[float] = []
        self.stopped = False
        self.finished = 0  # systems
        self.keeper: Callable[[Problem, Array], None] | None = None
        self._bar: Any = None
        on_terminal = progress is None and sys.stderr is not None and sys.stderr.isatty()
        self._show_at = 0 if progress else time.monotonic() + _PATIENCE if on_terminal else None

    def watch(self, problem: Problem, state: Any) -> None:
        rss = state.rss
        residual = sqrt((rss[0] if len(rss) == 1 else rss.mean()) / problem.m)
        self.history.append(residual)
        self.show_progress()
        if self.callback is not None and problem.has_estimate:
            z, counters = copy_of(state.z), problem.counters
            progress = len(self.history), residual, counters.passes_so_far(), counters.systems
            estimates = partial(self._x, problem, z), partial(problem.parameters_at, z)
            try:
                if self.callback(Snapshot(*progress, *estimates)):
                    self.stopped = True
            except KeyboardInterrupt:
                self.stopped = True
        if self.keeper is not None:
            self.keeper(problem, state.z)
        if self.stopped:
            problem.counters.budget.iterations_left = 0

    def show_progress(self) -> None:
        if self._show_at is not None and time.monotonic() >= self._show_at:
            self._draw(self.history[-1] if self.history else 1)

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Ctrl-C ends a long solve with what it has. A second one, or one in a short solve, is
        passed on, so that a loop over many solves can still be broken."""
        began = time.monotonic()

        def interrupt(*details: Any) -> None:
            if self.stopped or time.monotonic() < began + _WORTH_KEEPING:
                raise KeyboardInterrupt
            self.stopped = True

        ours = threading.current_thread() is threading.main_thread()
        ours &= signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if ours:
            signal.signal(signal.SIGINT, interrupt)
        try:
            yield
        finally:
            if ours:
                signal.signal(signal.SIGINT, signal.default_int_handler)
            if self._bar is not None:
                self._bar.stop()

    def _x(self, problem: Problem, z: Array) -> Array:
        x = np.moveaxis(problem.to_x(download(z))[..., : prod(self.shape)], -1, 1)
        x = x.reshape(len(x), *self.shape, *x.shape[2:])
        return x if self.layout.batch else x[0]

    def _draw(self, residual: float) -> None:
        if self._bar is None:
            from rich.console import Console
            from rich.progress import Progress

            self._bar = Progress(console=Console(stderr=True), transient=True)
            self._bar.add_task("", total=None)  # pulses until something is done
            self._bar.start()
        total = self.layout.systems
        if total > 1:
            done, text = self.finished / total, f"{self.finished} of {total} systems, "
        else:
            done, text = np.clip(log(residual + 1e-300) / log(self.tol), 0, 1), ""
        self._bar.update(
            self._bar.task_ids[0],
            total=1 if done > 0 else None,
            completed=float(np.nan_to_num(done)),
            description=f"Solving: {text}step {len(self.history)}, residual {residual:.1e}",
        )
