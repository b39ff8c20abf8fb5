"""The step between A and Aᴴ: u becomes φ(u) = factor(|u|²) · u, and two sums are kept."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from phaseless.arrays import Array, cast, dtype_of, namespace, power_of, real_type, zeros
from phaseless.runtime.devices import Device
from phaseless.runtime.tracing import evaluate

Rule: TypeAlias = Callable[[Any, Any, Any, Any], tuple[Any, Any]]
"""`rule(power, target, row, parameters) -> (factor, misfit)`, in plain arithmetic.

The loss is ½ Σ misfit², and `factor` is twice its derivative with respect to power = |u|².
The same function runs on arrays, compiles for numbers, and is traced for a device.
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

    def on(self, device: Device | None) -> "Pointwise":
        """Return the same on a device, where its arrays stay from pass to pass."""
        if device is None:
            return self
        hosted = {k: v for k, v in self.arrays.items() if isinstance(v, np.ndarray)}
        return self._replace(**{name: device.held(array) for name, array in hosted.items()})

    def apply(self, u: Array, rows: slice) -> Array:
        """Overwrite the block u (systems, modes, rows) with φ(u).

        Returns, for each system, Σ weight · misfit² and, if the rule has parameters,
        Σ weight · factor · row.
        """
        if not isinstance(u, np.ndarray):
            from phaseless.runtime.cuda import launches

            if launches.fuses(self, u):
                return launches.apply(self, u, rows)
        elif u.size and self.target.size * u.shape[1] >= COMPILE_FROM:
            from phaseless.runtime import kernels

            return kernels.apply(self, u, rows)
        scale = None if self.scale is None else self.scale[rows]
        field = u if scale is None else u * scale
        if self.rule is None:
            factor, sums = self.target[:, rows], zeros((2, u.shape[0]), self.target)
        else:
            if self.offset is not None:
                field = field + self.offset[:, :, rows]
            factor, sums = self._evaluate(self.rule, power_of(field), rows)
        factor = (factor if scale is None else factor * scale)[:, None, :]
        if field is u:
            u *= cast(factor, real_type(u))
        else:
            u[...] = cast(field * factor, dtype_of(u))
        return sums

    def _evaluate(self, rule: Rule, power: Array, rows: slice) -> tuple[Array, Array]:
        xp, target, table = namespace(power), self.target[:, rows], self.parameters
        row = 1.0 if self.row is None else self.row[rows]
        own = [] if table is None else [table[:, 0:1], table[:, 1:2], table[:, 2:3]]
        if xp is np:
            factor, misfit = rule(power, target, row, own)
            sums = np.zeros((2, len(power)))
        else:
            factor, misfit = evaluate(rule, power, target, row, *own)
            sums = zeros((2, power.shape[0]), misfit)
        weight = None if self.weight is None else self.weight[:, rows]
        if self.censored is not None:
            counts = cast(~self.censored[:, rows] | (misfit < 0), np.float32)
            weight = counts if weight is None else weight * counts
        if weight is not None:
            factor = factor * weight
        sums[0, :] = xp.vecdot(misfit, misfit if weight is None else misfit * weight)
        if table is not None:
            sums[1, :] = xp.sum(factor if self.row is None else factor * row, axis=1)
        return factor, sums
