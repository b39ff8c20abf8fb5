"""x and a model's parameters as one vector, which the methods fit as they would fit z alone."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from phaseless.arrays import Array, abs2, fixed_rng, floating, gaussian, norms, power_of
from phaseless.conditioning.scaling import Preconditioned, diagonally_scaled
from phaseless.data.measurements import Chunk
from phaseless.operators import Operator
from phaseless.operators.coordinates import Diagonal
from phaseless.operators.model import Gradients
from phaseless.operators.rescaled import Rescaled
from phaseless.operators.subsets import Subsets
from phaseless.problems.counters import Counters
from phaseless.problems.linear import Problem
from phaseless.runtime.pointwise import Pointwise
from phaseless.runtime.threads import add_shares

_PROBES = 12  # random pullbacks, which give each curvature to within a factor of about two
_PICTURE = 32  # entries; a longer parameter has one unit, and parts of it may be barely seen
_DIM = 0.01  # of the mean curvature: entries that are seen less are not scaled up any further
_DIFFERENCE = 1e-6  # a step of z at which rounding and curvature spoil a derivative about alike


class Unknowns:
    """Lays out x, and then the changes of some parameters, each scaled to the same curvature."""

    def __init__(self, model: Operator, columns: Any, scales: dict[str, Array]) -> None:
        self.model, self.columns, self.scales = model, columns, scales
        self.sizes = [_as_reals(model.parameters[name]).size for name in scales]

    def values(self, vector: Array) -> tuple[Operator, Array]:
        """Return the model at the parameters in a vector, and the (1, n) x that it takes."""
        width, changed = self.columns.width, {}
        reals = np.split(_as_reals(vector[width:]), np.cumsum(self.sizes))
        for (name, scale), part in zip(self.scales.items(), reals, strict=False):
            base = self.model.parameters[name]
            change = scale * part.view(np.result_type(base, float)).reshape(base.shape)
            changed[name] = base * np.exp(change) if name in self.model.positive else base + change
        model = self.model.replace(**changed) if changed else self.model
        return model, self.columns.expand(vector[None, :width])

    def zeros(self, x: Array) -> Gradients:
        shaped = {name: self.model.parameters[name] for name in self.scales}
        types = {k: np.zeros(v.shape, np.result_type(v, float)) for k, v in shaped.items()}
        return {"x": np.zeros_like(x)} | types

    def gradient(self, model: Operator, gradients: Gradients, like: Array) -> Array:
        """Return the gradients in x and in the parameters as one in the vector."""
        vector, width = np.zeros(like.size, like.dtype), self.columns.width
        in_x = self.columns.expand_adjoint(gradients["x"])[0]
        vector[:width] = in_x if like.dtype.kind == "c" else in_x.real
        parts = [
            _as_reals(gradients[k] * scale * (model.parameters[k] if k in model.positive else 1))
            for k, scale in self.scales.items()
        ]
        vector[width:].view(like.real.dtype)[: sum(self.sizes)] = np.concatenate([[], *parts])
        return vector


def _as_reals(values: Array) -> Array:
    return np.ravel(values).astype(np.result_type(values, float)).view(float)


@dataclass(frozen=True)
class JointProblem(Problem):
    """A problem whose z ends in the changes of some parameters, or whose model is not linear.

    `adjoint` and `change` are the derivatives at the z that `forward` was last given.
    """

    joint: Unknowns = field(kw_only=True)
    _at: list[Any] = field(default_factory=list, init=False, repr=False)

    is_linear = False

    @staticmethod
    def around(
        model: Operator,
        names: Collection[str],
        x: Array,
        chunk: Chunk,
        counters: Counters,
        *,
        real: bool,
        support: Array | None = None,
        in_pixels: bool = False,
    ) -> "JointProblem":
        """Pose one system, scaled for the curvature at x. `in_pixels` scales all of x alike."""
        own_basis = not (real or in_pixels) and support is None
        core, fourier = model.in_own_basis() if own_basis else (model, None)
        z = (x if fourier is None else fourier.forward(x)).reshape(1, -1)
        z = z.astype(floating(single=False, is_complex=model.is_complex))
        known: dict[str, Any] = {name: core.hessian_diagonal(name, z) for name in names}
        if not model.is_linear or any(value is None for value in known.values()):
            probed = _probed_curvatures(core, z, names)
            counters.passes += _PROBES / 2
            known = probed | {name: value for name, value in known.items() if value is not None}
        if model.is_linear:
            options = {"scale_rows": False, "scale_columns": not in_pixels, "support": support}
            scaled = diagonally_scaled(model, 1, real=not own_basis, **options)  # type: ignore[arg-type]
        else:
            scaled = _evenly_scaled(model, np.mean(known["x"]), support)
        scales = {name: _scale(core, name, known[name]) for name in names}
        plain = Problem.pose(scaled, chunk, real, 1, counters)
        return JointProblem(
            **{f.name: getattr(plain, f.name) for f in fields(plain)},
            joint=Unknowns(core, scaled.exact.columns, scales),  # type: ignore[attr-defined]
        )

    @property
    def shape(self) -> tuple[int, int, int]:
        each = 1 + (self.dtype.kind == "c")
        return len(self.y), 1, self.n - (-sum(self.joint.sizes) // each)

    @property
    def unknowns(self) -> int:
        return super().unknowns + sum(self.joint.sizes)

    @property
    def subsets(self) -> Subsets:
        return Subsets()

    def _points(self, z: Array, double: bool = False) -> list[tuple[Operator, Array, float]]:
        """Return each system's model and x, and the factor from its fields to this problem's."""
        double |= self.origin is not None
        single = not double and np.finfo(self.dtype).bits == 32
        dtype = floating(single=single, is_complex=self.joint.model.is_complex)
        roots = np.sqrt(self.unit)
        vectors = (z if self.origin is None else self.origin + z)[:, 0] * roots[:, None]
        values = map(self.joint.values, vectors)
        return [(m, x.astype(dtype), float(1 / r)) for (m, x), r in zip(values, roots, strict=True)]

    def _linearized(self, z: Array, double: bool = False) -> list[Any]:
        self.counters.passes += 0.5
        whole, names = slice(0, self.m), self.joint.scales
        return [(*at, *at[0].linearize(at[1], whole, names)) for at in self._points(z, double)]

    def field(self, z: Array, precise: bool) -> Array:
        return np.array([factor * u for _, _, factor, u, _ in self._linearized(z, precise)])

    def forward(self, z: Array) -> Array:
        self._at[:] = z, self._linearized(z)
        return np.array([factor * u for _, _, factor, u, _ in self._at[1]])

    def change(self, direction: Array) -> Array:
        z, size = self._at[0].astype(np.promote_types(self.dtype, float)), norms(direction)
        step = _DIFFERENCE if self.A.exact.precision < _DIFFERENCE**2 else _DIFFERENCE**0.5
        length = (step / np.maximum(size, 1e-300, dtype=float))[:, None, None]
        ahead, behind = (self.field(z + s * length * direction, precise=True) for s in (1, -1))
        return ((ahead - behind) / (2 * length)).astype(self._at[1][0][3].dtype)

    def adjoint(self, u: Array) -> Array:
        self.counters.passes += 0.5
        g = np.zeros((len(u), *self.shape[1:]), self.dtype)
        for own, v, (model, x, _, _, pullback) in zip(g, u, self._at[1], strict=True):
            pullback(v.astype(x.dtype), gradients := self.joint.zeros(x))
            own[0] = self.joint.gradient(model, gradients, own)
        return g

    def backproject(self, u: Array, stage: Pointwise) -> tuple[Array, Array]:
        sums = stage.apply(u := u.copy(), slice(0, self.m))
        return self.adjoint(u), sums

    def sweep(self, z: Array, stage: Pointwise) -> tuple[Array, Array]:
        if stage.rule is None:  # z is a direction
            return self.backproject(self.change(z), stage)
        self.counters.passes += 1
        g, sums = np.zeros(z.shape, self.dtype), np.zeros((2, len(z)))
        for k, point in enumerate(self._points(z)):
            own = stage if len(z) == 1 else stage.take(np.array([k]))
            g[k, 0], sums[:, k : k + 1] = self._sweep_one(*point, own, g[k])
        return g, sums

    def _sweep_one(
        self, model: Operator, x: Array, factor: float, stage: Pointwise, like: Array
    ) -> tuple[Array, Array]:
        def share(run: Sequence[slice]) -> tuple[Array, Array]:
            gradients, sums = self.joint.zeros(x), np.zeros((2, 1))
            for rows in run:
                u, pullback = model.linearize(x, rows, self.joint.scales)
                u *= factor
                sums += stage.apply(u[None], rows)
                pullback(u, gradients)
            return self.joint.gradient(model, gradients, like), sums

        blocks = model.blocks(1) if model.blockwise else [slice(0, self.m)]
        return add_shares(model.in_threads(share, blocks))

    def anchored(self, origin: Array) -> "JointProblem":
        """Return the problem for a correction to `origin`, evaluated in double precision."""
        return replace(self, origin=origin)

    def to_x(self, z: Array) -> Array:
        z = z if self.origin is None else self.origin + z
        return self.A.columns.expand(z[:, 0, : self.n] * np.sqrt(self.unit)[:, None])

    def to_z(self, x: Array) -> Array:
        return np.pad(super().to_z(x), ((0, 0), (0, 0), (0, self.shape[2] - self.n)))

    def parameters_at(self, z: Array) -> dict[str, Array]:
        return self._points(z[:1])[0][0].parameters

    def model_at(self, model: Operator, z: Array) -> Operator:
        found = self.parameters_at(z)
        return model.replace(**{name: found[name] for name in self.joint.scales})


def _probed_curvatures(model: Operator, z: Array, names: Collection[str]) -> Gradients:
    """Estimate the Hessian's diagonal from the pullbacks of random changes in the amplitudes.

    A change of phase, such as the common phase of a propagation, thus counts for nothing.
    """
    rng, (u, pullback) = fixed_rng(), model.linearize(z, slice(0, model.shape[0]), names)
    direction = u / np.sqrt(power_of(u[None]) + 1e-300)
    blank = Unknowns(model, None, dict.fromkeys(names, np.ones(1))).zeros(z)
    total = {name: np.zeros(value.shape) for name, value in blank.items()}
    for _ in range(_PROBES):
        gradients = {name: value.copy() for name, value in blank.items()}
        pullback(direction * gaussian(rng, u.shape[1:], float), gradients)
        total = {name: value + 2 * abs2(gradients[name]) / _PROBES for name, value in total.items()}
    return {k: v + _DIM * v.mean() * (v.size > _PICTURE) for k, v in total.items()}


def _scale(model: Operator, name: str, curvature: Array) -> Array:
    """Return the change in a parameter that alters the fields as much as a unit change in z."""
    if name in model.positive:
        curvature = curvature * abs2(model.parameters[name])
    if not curvature.any():  # it has no effect here, and so no gradient
        return np.zeros(curvature.shape)
    return np.sqrt(model.shape[0] / np.where(curvature > 0, curvature, np.inf).clip(1e-300))


def _evenly_scaled(model: Operator, curvature: float, support: Array | None) -> Preconditioned:
    everywhere = np.ones(model.shape[1], bool)
    seen = everywhere if support is None else support.ravel()
    columns = Diagonal(np.sqrt([model.shape[0] / curvature if curvature > 0 else 1]), seen)
    scaled = Rescaled(model, None, columns)
    reached = everywhere if (region := model.region()) is None else region
    return Preconditioned(scaled, scaled, columns, reached, None, None, white=False)
