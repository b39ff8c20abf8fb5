"""The step between A and Aᴴ: u becomes φ(u) = factor(|u|²) · u, and two sums are kept."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from phaseless.arrays import Array, power_of

Rule: TypeAlias = Callable[[Any, Any, Any, Any], tuple[Any, Any]]
"""`rule(power, target, row, parameters) -> (factor, misfit)`, in plain arithmetic.

The loss is ½ Σ misfit², and `factor` is twice its derivative with respect to power = |u|².
The same function runs on arrays, and compiles for numbers.
"""

# Loading the compiler takes most of a second, which smaller work would not win back.
COMPILE_FROM = 1 << 20
FEEDBACK_ROWS = 64


def linear_rule(power: Any, target: Any, row: Any, parameters: Any) -> tuple[Any, Any]:
    """What kernels run where there is no rule."""
    return target, target - target


class Pointwise(NamedTuple):
    """A rule with its data. Without a rule, φ is the linear map u → target · u."""

    rule: Rule | None
    target: Array  # (systems, m)
    weight: Array | None = None  # (systems, m)
    censored: Array | None = None  # (systems, m): where the target means "at least"
    parameters: Array | None = None  # (systems, 3)
    offset: Array | None = None  # (systems, modes, m): a known field, added to u
    row: Array | None = None  # (m,): passed on to the rule
    scale: Array | None = None  # (m,): stands for a scaling of the operator's rows
    rows: slice | None = None  # one of the operator's `subsets`: a sweep leaves the others out
    feedback: float = 0  # every few rows, z moves by so much of the gradient: see `Subsets`

    @property
    def arrays(self) -> dict[str, Any]:
        return dict(zip(self._fields[1:8], self[1:8], strict=True))

    @property
    def span(self) -> slice:
        return self.rows or slice(0, self.target.shape[1])

    @property
    def share(self) -> float:
        """Of a whole pass."""
        return (self.rows.stop - self.rows.start) / self.target.shape[1] if self.rows else 1

    def take(self, systems: Array) -> "Pointwise":
        own = [None if part is None else part[systems] for part in self[1:6]]
        return Pointwise._make([self.rule, *own, *self[6:]])

    def apply(self, u: Array, rows: slice) -> Array:
        """Overwrite the block u (systems, modes, rows) with φ(u).

        Returns, for each system, Σ weight · misfit² and, if the rule has parameters,
        Σ weight · factor · row.
        """
        if isinstance(u, np.ndarray) and u.size and self.target.size * u.shape[1] >= COMPILE_FROM:
            from phaseless.runtime import kernels

            return kernels.apply(self, u, rows)
        if not isinstance(u, np.ndarray):
            from phaseless.runtime.cuda import launches

            if launches.fuses(self, u):
                return launches.apply(self, u, rows)
        sums = np.zeros((2, len(u)), like=u)
        scale = None if self.scale is None else self.scale[rows]
        field = u if scale is None else u * scale
        factor = self.target[:, rows]
        if self.rule is not None:
            if self.offset is not None:
                field = field + self.offset[:, :, rows]
            factor = self._evaluate(self.rule, power_of(field), rows, sums)
        np.multiply(field, (factor if scale is None else factor * scale)[:, None], out=u)
        return sums

    def _evaluate(self, rule: Rule, power: Array, rows: slice, sums: Array) -> Array:
        factor, misfit = rule(
            power,
            self.target[:, rows],
            1.0 if self.row is None else self.row[rows],
            None if self.parameters is None else self.parameters.T[:, :, None],
        )
        weight = None if self.weight is None else self.weight[:, rows]
        if self.censored is not None:
            counts = ~self.censored[:, rows] | (misfit < 0)
            weight = counts if weight is None else weight * counts
        if weight is None:
            sums[0] = np.vecdot(misfit, misfit)
        else:
            factor = factor * weight
            sums[0] = np.vecdot(misfit, misfit * weight)
        if self.parameters is not None:
            sums[1] = factor.sum(axis=1) if self.row is None else factor @ self.row[rows]
        return factor
