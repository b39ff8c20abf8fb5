"""The one loop: counting, stopping, watching, and dropping the finished systems of a batch."""

from typing import Any

import numpy as np

from phaseless.arrays import Array, download
from phaseless.methods.base import Method
from phaseless.problems.linear import Problem


def iterate(
    method: Method,
    problem: Problem,
    z: Array,
    goal: Array,
    max_iter: int,
    keep: tuple[str, ...] = ("z",),
) -> dict[str, Array]:
    """Run a method from z, and return `finished`, `steps` and the last states' fields `keep`."""
    count = len(z)
    active = np.arange(count)
    outcome = {"finished": np.zeros(count, bool), "steps": np.zeros(count, int)}

    def record(state: Any, which: Any) -> None:
        outcome["steps"][active[which]] = taken
        for name in keep:
            value = download(getattr(state, name))
            if name not in outcome:
                outcome[name] = np.empty((count, *value.shape[1:]), value.dtype)
            outcome[name][active[which]] = value[which]

    budget, taken = problem.counters.budget, 0
    z = z.astype(problem.dtype, order="C")
    state = method.init(problem, problem.placed(z) if method.portable else z)
    rule = method.stopping_rule(problem, state, goal)
    for iteration in range(1, max_iter + 1):
        if budget.iterations_left <= 0:
            break
        state = method.step(problem, state, iteration)
        budget.iterations_left, taken = budget.iterations_left - 1, iteration
        problem.counters.iterations += 1
        if budget.watch is not None:
            budget.watch(problem, state)
        done = rule.finished(problem, state, iteration)
        if done is None or not (ended := np.count_nonzero(done)):
            continue
        outcome["finished"][active[done]] = True
        if ended == len(done):
            break
        record(state, done)
        going = ~done
        active, problem = active[going], problem.take(going)
        state, rule = state.take(going), rule.take(going)
    record(state, slice(None))
    return outcome
