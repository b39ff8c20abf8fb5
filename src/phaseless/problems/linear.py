"""What a method works on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from phaseless.arrays import (
    TINY,
    Array,
    cast,
    copy_of,
    download,
    dtype_of,
    fixed_rng,
    floating,
    gaussian,
    is_single,
    namespace,
    norms,
    power_of,
    real,
    real_type,
    take,
)
from phaseless.conditioning import Preconditioned
from phaseless.data.measurements import Chunk
from phaseless.operators import Operator
from phaseless.operators.subsets import Subsets
from phaseless.problems.counters import Counters
from phaseless.runtime.devices import held
from phaseless.runtime.pointwise import Pointwise

BLURRED = 100  # a residual within so many roundings of A says nothing of the data
GAUSSIAN_SPREAD = 1 - 2 / np.pi  # the `spread` of a real Gaussian field


@dataclass(frozen=True)
class Problem:
    """Systems y ≈ Σ over modes of |A z|² that share A, in units where all is of order one.

    The entries of A have unit mean square and y has mean 1, so ‖z‖ ≈ 1. An estimate z has the
    shape (systems, modes, n), and y (systems, m). A complex x behind a real A is two real modes,
    unless the modes are `separate`.
    """

    A: Preconditioned
    y: Array
    weight: Array | None  # 1 where an entry of y is used, else 0; None if all are
    censored: Array | None
    unit: Array  # x = √unit · A.columns · z
    modes: int
    dtype: np.dtype[Any]  # of z
    counters: Counters
    pedestal: Array | None = None  # a known background, already taken off y
    confidence: Array | None = None  # the user's weights
    origin: Array | None = None  # see `anchored`
    offset: Array | None = None
    separate: bool = False  # each mode is an x of its own
    nonnegative: bool = False  # a sweep of a loss then penalises negative entries of z
    parameters: dict[str, Array] | None = None  # of the model, while they are held
    has_estimate: bool = True  # else z holds unknowns of a method's own, which `to_x` cannot read
    sparsity: int | None = None  # the most non-zero entries of z, if the user has said

    is_linear = True  # the fields are linear in z, and z is x in other coordinates

    @staticmethod
    def pose(
        scaled: Preconditioned,
        chunk: Chunk,
        is_real: bool,
        modes: int,
        counters: Counters,
        double: bool = False,
    ) -> "Problem":
        used = chunk.used
        if scaled.lit is not None:
            used = np.broadcast_to(scaled.lit, chunk.y.shape) if used is None else used & scaled.lit
        y = chunk.y if scaled.rows is None else chunk.y * scaled.rows**2
        single = is_single(scaled.fast.working_dtype) and not double
        dtype = floating(single=single, is_complex=scaled.fast.is_complex and not is_real)
        weight = None if used is None else used.astype(np.float32)
        known = counters, chunk.pedestal, chunk.weights
        raw = Problem(scaled, y, weight, chunk.censored, np.ones(len(y)), modes, dtype, *known)
        return raw.normalised()[0]

    def in_units_of(self, level: Array) -> "Problem":
        """The same problem with y divided by `level`, and z by its root."""
        scale = 1 / level[:, None]
        pedestal = None if self.pedestal is None else self.pedestal * scale
        return replace(self, y=self.y * scale, unit=self.unit * level, pedestal=pedestal)

    def normalised(self) -> tuple["Problem", Array]:
        """With y of mean 1 again, and the factor that takes its z back to this problem's."""
        level = self.mean(self.y if self.y.min() >= 0 else np.maximum(self.y, 0))
        level[~(level > 0)] = 1
        return self.in_units_of(level), np.sqrt(level)[:, None, None]

    def without(self, background: Array, outlier: Array) -> "Problem":
        """Less a background that is flat on the detector, and with some entries left out."""
        rows, weight = self.A.rows, self.weight
        if outlier.any():
            weight = (~outlier).astype(np.float32) * (1 if weight is None else weight)
        y = self.y - background[:, None] * (1 if rows is None else rows**2)
        return replace(self, y=np.where(outlier, 0, y), weight=weight)

    def take(self, systems: Array) -> "Problem":
        """Some of the systems, by index or by flag."""
        return take(self, systems)

    @property
    def m(self) -> int:
        return self.y.shape[1]

    @property
    def n(self) -> int:
        return self.A.fast.shape[1]

    @property
    def shape(self) -> tuple[int, int, int]:
        """Of z."""
        return len(self.y), self.modes, self.n

    @property
    def used(self) -> Array:
        """The number of measurements in each system."""
        if self.weight is None:
            return np.full(len(self.y), float(self.m))
        return self.weight.sum(axis=1, dtype=float)

    @property
    def unknowns(self) -> int:
        """Real degrees of freedom of one system, without those that intensities cannot show."""
        r = self.modes
        if self.dtype.kind == "c":
            return 2 * r * self.n - r * r
        return r * self.n - r * (r - 1) // 2

    @cached_property
    def amplitudes(self) -> Array:
        """√y, in the precision in which a sweep needs it."""
        positive = np.maximum(self.working(self.y), 0)
        return np.sqrt(positive, out=positive)

    @cached_property
    def intensities(self) -> Array:
        """y, in that precision too."""
        return self.working(self.y)

    @property
    def is_scarce(self) -> bool:
        """Whether equations are so few that descent often ends in a local minimum."""
        return bool(self.used.min() < (3.5 if self.parts == 1 else 1.95) * self.unknowns)

    @cached_property
    def subsets(self) -> Subsets:
        """None, unless equations are ample."""
        if self.nonnegative or self.is_scarce:
            return Subsets()
        fast = self.A.fast
        runs, chains = fast.subsets(len(self.y) * self.modes)
        # A sweep would feed back an imaginary part that z cannot have.
        return Subsets(runs, chains * (fast.is_complex == (self.dtype.kind == "c")))

    @property
    def most_entries(self) -> int:
        return self.sparsity or round(self.n**0.5)

    @property
    def parts(self) -> int:
        """How many real numbers make up one measured field."""
        return self.modes * (1 + self.A.fast.is_complex)

    def mean(self, values: Array) -> Array:
        """Return the mean over each system's measurements, as a NumPy array."""
        xp = namespace(values)
        if self.weight is None:
            return download(xp.sum(values, axis=1)) / self.m
        return download(xp.vecdot(values, held(self.weight, values))) / np.maximum(self.used, 1)

    def masked(self, values: Array) -> Array:
        """Zero at the measurements that are not used."""
        return values if self.weight is None else values * held(self.weight, values)

    def quantile(self, values: Array, share: Array | float) -> Array:
        """Return a quantile of each system's measurements, as a NumPy array."""
        values = download(values)
        if self.weight is None and np.ndim(share) == 0:
            rank = int((self.m - 1) * share)
            return np.partition(values, rank, axis=1)[:, rank].astype(float)
        if self.weight is not None:
            values = np.where(self.weight, values, np.inf)
        ranks = (np.maximum(self.used - 1, 0) * share).astype(int)
        found = np.sort(values, axis=1)[np.arange(len(values)), ranks]
        return np.where(np.isfinite(found), found, 0).astype(float)

    @property
    def median_intensity(self) -> float:
        """Of a Gaussian field whose mean intensity is 1."""
        return 0.455 if self.parts == 1 else 0.693

    def placed(self, array: Array) -> Array:
        """Send an array to the device on which the passes run, if z can stay there."""
        return array if (device := self.A.fast.device) is None else device.upload(array.copy())

    def working(self, values: Array) -> Array:
        """Per-measurement values in the precision in which a sweep needs them."""
        single = is_single(self.dtype) and self.origin is None
        return values.astype(np.float32 if single else float, copy=False)

    def random(self, rng: np.random.Generator) -> Array:
        """Return a z of norm about 1 whose x is Gaussian."""
        z = gaussian(rng, self.shape, self.dtype) / (self.n * self.modes) ** 0.5
        z[..., self.n :] = 0
        return z

    def no_field(self) -> Array:
        """Return zeros in the shape of A z."""
        return np.zeros(
            (len(self.y), self.modes * self.A.fast.states, self.m), self.A.fast.working_dtype
        )

    def forward(self, z: Array) -> Array:
        """A z."""
        self.counters.passes += 0.5
        return self.A.fast.apply(self._widened(z))

    def change(self, direction: Array) -> Array:
        """A·direction, for what is no estimate of z."""
        self.counters.passes += 0.5
        return self.A.fast.apply_roughly(self._widened(direction))

    def adjoint(self, u: Array) -> Array:
        """Aᴴu, in the domain of z."""
        self.counters.passes += 0.5
        return self._narrowed(self.A.fast.apply_adjoint(u))

    def sweep(self, z: Array, stage: Pointwise) -> tuple[Array, Array]:
        """Aᴴφ(A z) in one read of A, with the sums of `Pointwise.apply`."""
        self.counters.passes += stage.share
        g, sums = self.A.fast.sweep(self._widened(z), stage)
        if self.nonnegative and stage.rule is not None:
            whole = z if self.origin is None else held(self.origin, z) + z
            below = (whole - abs(whole)) / 2
            sums[0] += self.m * norms(below) ** 2
            g += cast(self.m * below, real_type(g))
        return self._narrowed(g), sums

    def backproject(self, u: Array, stage: Pointwise) -> tuple[Array, Array]:
        """The same from u = A z."""
        self.counters.passes += 0.5
        g, sums = self.A.fast.backproject(u, stage)
        return self._narrowed(g), sums

    def field(self, z: Array, precise: bool) -> Array:
        """A z for a z of any precision; if `precise`, by the original A in double."""
        if not precise:
            return self.forward(z.astype(self.dtype))
        self.counters.passes += 0.5
        exact = self.A.exact
        return exact.apply(z.astype(floating(single=False, is_complex=exact.is_complex)))

    def power(self, z: Array, precise: bool = False) -> Array:
        return power_of(self.field(z, precise))

    def miss(self, z: Array, precise: bool = False) -> Array:
        """How far each amplitude lies above the measured one."""
        miss = np.sqrt(self.power(z, precise)) - np.sqrt(np.maximum(self.y, 0))
        return miss if self.censored is None else np.where(self.censored, np.minimum(miss, 0), miss)

    def size(self, miss: Array) -> Array:
        """The root mean square."""
        return np.nan_to_num(np.sqrt(self.mean(miss**2)), nan=np.inf)

    def residual(self, z: Array, precise: bool = False) -> Array:
        return self.size(self.miss(z, precise))

    @property
    def spread(self) -> Array:
        """The variance of the amplitudes: what a fit has to explain."""
        return 1 - self.mean(self.amplitudes) ** 2

    def anchored(self, origin: Array) -> "Problem":
        """The problem for a correction to `origin`, whose field is computed in full precision.

        The rounding of the fast copy of A then touches only the small correction.
        """
        return replace(self, origin=origin, offset=self.field(origin, precise=True))

    def _widened(self, z: Array) -> Array:
        if not self.A.fast.is_complex:
            return z
        return cast(z, np.promote_types(dtype_of(z), np.complex64))

    def _narrowed(self, g: Array) -> Array:
        device = None if isinstance(g, np.ndarray) else self.A.fast.device
        dtype = self.dtype if device is None else device.narrowed(self.dtype)
        if dtype_of(g) == dtype:
            return g
        return copy_of(cast(g if dtype.kind == "c" else real(g), dtype))

    def to_x(self, z: Array) -> Array:
        """Estimates (systems, entries of x) in the user's units, with the modes if separate."""
        z = z if self.origin is None else self.origin + z
        x = self.A.columns.expand(z * np.sqrt(self.unit)[:, None, None])
        if self.separate:
            return x
        return x[:, 0] if self.modes == 1 else x[:, 0] + 1j * x[:, 1]

    def parameters_at(self, z: Array) -> dict[str, Array]:
        """Return the model's parameters that go with an estimate."""
        return self.parameters or {}

    def model_at(self, model: Operator, z: Array) -> Operator:
        """Return a model with the parameters that go with an estimate."""
        return model

    def in_double(self) -> "Problem":
        return replace(self, dtype=np.promote_types(self.dtype, float))

    def magnification(self, z: Array) -> Array:
        """Return the relative error of x for each unit of relative error in z."""
        columns, seen = self.A.columns, self.A.seen
        x, gain = columns.expand(z[..., : self.n]), np.sqrt(columns.mean_square)
        if not seen.all():
            probe = gaussian(fixed_rng(), (1, 1, self.n), self.A.exact.working_dtype)
            x, gain = x[..., seen], norms(columns.expand(probe)[..., seen]) / norms(probe)
        return gain * norms(z) / (norms(x) + TINY)

    def to_z(self, x: Array) -> Array:
        """The inverse of `to_x`, on the part of x that is seen."""
        if missing := len(self.A.columns.seen) - x.shape[-1]:  # a reference field
            x = np.pad(x, ((0, 0), (0, missing)))
        if not self.separate:
            x = np.stack([x.real, x.imag], axis=1) if self.modes == 2 else x[:, None]
        z = self.A.columns.reduce(x) / np.sqrt(self.unit)[:, None, None]
        return z + 0j if self.dtype.kind == "c" else np.ascontiguousarray(z.real)
