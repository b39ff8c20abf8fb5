"""The contract between a linear map and the solvers."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import (
    Array,
    Shape,
    abs2,
    copy_of,
    floating,
    is_single,
    namespace,
    numeric,
    zeros,
)
from phaseless.operators.model import Gradients, Model, Pullback
from phaseless.operators.probing import estimate_energy
from phaseless.operators.structure import is_one_sided
from phaseless.operators.subsets import Subsets, in_grains, merged
from phaseless.runtime.devices import Device
from phaseless.runtime.pointwise import Pointwise
from phaseless.runtime.threads import add_shares, in_threads, thread_count

if TYPE_CHECKING:
    from phaseless.operators.coordinates import Fourier

_ON_DEVICE = 1 << 25  # entries of A z in one block
_SUBSET_WORK = 5_000_000  # real products, against which handing a sweep out is small
_POINTWISE_WORK = 100  # for one row, in the same unit
_MOST_SUBSETS = 16
_DIFFERENCE = 1e-7  # of a parameter: small against a phase of 1e5 turns, large against rounding


class Operator(Model):
    """A linear map, seen as a sequence of blocks of rows.

    A subclass sets `input_shape`, `output_shape` and `dtype`, and writes `forward_block` and
    `adjoint_block`. The rest has working defaults, which it may replace with what it knows.
    """

    threaded = False
    """Blocks may run side by side, so the operator gains nothing from BLAS's own threads."""

    is_matrix = False
    """Its entries can be read, if only from a disk or a device."""
    has_entries = False
    """`to_matrix` costs nothing."""

    shows_columns = False
    """`column_energy` is exact for any weights of the rows, and costs one pass."""

    diagonal_gram = False
    """AᴴA is diagonal, also after its frames are scaled."""

    faint = 0.0
    """If not 0, light fades to this share of its mean, and only what is well lit counts as seen."""

    damping = 10.0
    """Entries in less than so many times that light are scaled as if they had as much."""

    rugged = False
    """Descent nearly always ends in a local minimum, so reflections must search first."""

    portable = False
    """Its blocks are written on the array API, and so can run on a device."""
    device: Device | None = None
    """Where its passes run. It then takes arrays of that device too, and answers in kind."""

    blockwise = True
    """Its blocks take x as `apply` does, with no transform around them."""
    grain = 0
    """If not 0, a block may be any run of rows between multiples of this, and no two are alike."""
    takes_real = False
    """x is real unless the user says otherwise, although A is complex."""

    matrices: Any = None
    """If each system of a batch has a matrix of its own, their stack."""

    @abstractmethod
    def forward_block(self, z: Array, rows: slice) -> Array:
        """Rows of A on a stack (vectors, n): a new, contiguous array of z's precision."""

    @abstractmethod
    def adjoint_block(self, u: Array, rows: slice, out: Array) -> None:
        """Add these rows' part of Aᴴu to `out` (vectors, n). May overwrite u."""

    def blocks(self, vectors: int) -> Sequence[slice]:
        """Ranges of rows whose work on so many vectors stays in cache."""
        return [slice(0, self.shape[0])]

    def subsets(self, vectors: int) -> Subsets:
        """Runs of at least n rows, each of which a sweep can take alone, with all the cores."""
        m, n = self.shape
        if not self.grain:
            return Subsets()
        work = (self.row_work + _POINTWISE_WORK) * vectors
        grains = -(-max(n, _SUBSET_WORK / work) // self.grain)
        count = m // self.grain // (int(-(-grains // thread_count())) * thread_count())
        return Subsets(in_grains(slice(0, m), self.grain, min(max(count, 2), _MOST_SUBSETS)))

    @property
    def row_work(self) -> float:
        """About how many real products a row takes; by default, as in an FFT."""
        return 128

    @staticmethod
    def from_functions(
        forward: Callable[[Array], ArrayLike],
        adjoint: Callable[[Array], ArrayLike],
        input_shape: int | Shape,
        output_shape: int | Shape,
    ) -> "Operator":
        """An operator from two functions of one signal each. A wrong adjoint is refused."""
        from phaseless.operators.functions import Functions

        return Functions(forward, adjoint, input_shape, output_shape)

    # What users call: shaped arrays, with or without batch axes.

    def forward(self, x: ArrayLike) -> Array:
        """A x. Several `states` make an axis before those of the output."""
        x = numeric(x, "x")
        layout = self.layout(x.shape, self.input_shape, "x")
        u = self._mapped(self.apply, layout.stack(x))
        return layout.unstack(u, self._field_shape)

    def adjoint(self, u: ArrayLike) -> Array:
        """Aᴴ u."""
        u = numeric(u, "u")
        layout = self.layout(u.shape, self._field_shape, "u")
        stack = layout.stack(u).reshape(-1, self.shape[0])
        return layout.unstack(self._mapped(self.apply_adjoint, stack), self.input_shape)

    def intensity(self, x: ArrayLike, reference: ArrayLike = 0) -> Array:
        """|A x + reference|², as the detector sees it."""
        y = abs2(self.forward(x) + np.asarray(reference))
        return y if self.states == 1 else y.sum(axis=-len(self._field_shape))

    @property
    def _field_shape(self) -> Shape:
        return self.output_shape if self.states == 1 else (self.states, *self.output_shape)

    def __matmul__(self, x: ArrayLike) -> Array:
        return self.forward(x)

    def _mapped(self, function: Callable[[Array], Array], stack: Array) -> Array:
        if stack.dtype.kind == "c" and not self.is_complex:
            return self._mapped(function, stack.real) + 1j * self._mapped(function, stack.imag)
        single = is_single(self.dtype) and is_single(stack.dtype)
        return function(stack.astype(floating(single=single, is_complex=self.is_complex)))

    # What solvers call: flat stacks, complex exactly when the operator is.

    def apply(self, z: Array) -> Array:
        """A on the last axis; the one before it grows by `states`."""
        xp, shape = namespace(z), (*z.shape[:-2], -1, self.shape[0])
        stack = xp.reshape(z, (-1, z.shape[-1]))
        blocks = self.blocks_for(stack.shape[0], z)
        if blocks[0] == slice(0, self.shape[0]):
            return xp.reshape(self.forward_block(stack, blocks[0]), shape)
        u = zeros((stack.shape[0] * self.states, self.shape[0]), z)

        def share(run: Sequence[slice]) -> None:
            for rows in run:
                u[:, rows] = self.forward_block(stack, rows)

        self.in_threads(share, blocks)
        return xp.reshape(u, shape)

    def apply_roughly(self, z: Array) -> Array:
        """For directions, which need fewer digits than estimates do."""
        return self.apply(z)

    def apply_adjoint(self, u: Array) -> Array:
        """Aᴴ on the last axis."""
        return self.backproject(u, None)[0]

    def backproject(self, u: Array, stage: Pointwise | None) -> tuple[Array, Array]:
        """The second half of `sweep`, for a method that must see all of u = A z first."""
        stack = namespace(u).reshape(u, (-1, u.shape[-1]))
        lead = *u.shape[:-2], u.shape[-2] // self.states
        return self._gather(lambda rows: copy_of(stack[:, rows]), lead, u, stage)

    def sweep(self, z: Array, stage: Pointwise) -> tuple[Array, Array]:
        """Aᴴφ(A z) for z (systems, modes, n), and the sums of `Pointwise.apply`."""
        stack = namespace(z).reshape(z, (-1, z.shape[2]))
        return self._gather(lambda rows: self.forward_block(stack, rows), z.shape[:2], z, stage)

    def _gather(
        self, field: Callable[[slice], Array], lead: Shape, like: Array, stage: Pointwise | None
    ) -> tuple[Array, Array]:
        vectors, xp = prod(lead), namespace(like)

        def share(run: Sequence[slice]) -> tuple[Array, Any]:
            out, sums = zeros((vectors, self.shape[1]), like), None
            for rows in run:
                u = field(rows)
                if stage is not None:
                    part = stage.apply(xp.reshape(u, (lead[0], -1, u.shape[1])), rows)
                    sums = part if sums is None else sums + part
                self.adjoint_block(u, rows, out)
            return xp.reshape(out, (*lead, -1)), sums

        return add_shares(
            self.in_threads(share, self.blocks_for(vectors, like, stage and stage.rows))
        )

    def linearize(self, z: Array, rows: slice, names: Collection[str]) -> tuple[Array, Pullback]:
        def pullback(v: Array, out: Gradients) -> None:
            for name in names:
                out[name] += self._differences(name, z, v, rows)
            self.adjoint_block(v, rows, out["x"])

        return self.forward_block(z, rows), pullback

    def _differences(self, name: str, z: Array, v: Array, rows: slice) -> Array:
        """Return a parameter's gradient by central differences, at two passes for each entry."""
        value = np.asarray(self.parameters[name], np.result_type(self.parameters[name], float))
        z, gradient = z.astype(np.promote_types(z.dtype, float)), np.zeros_like(value)
        for index in np.ndindex(value.shape):
            for direction in (1, 1j) if value.dtype.kind == "c" else (1,):
                step = np.zeros_like(value)
                step[index] = direction * (size := _DIFFERENCE * (abs(value[index]) or 1))
                ahead, behind = (self.replace(**{name: value + s * step}) for s in (1, -1))
                change = ahead.forward_block(z, rows) - behind.forward_block(z, rows)
                gradient[index] += direction * np.vdot(v, change).real / (2 * size)
        return gradient

    def blocks_for(self, vectors: int, like: Array, rows: slice | None = None) -> Sequence[slice]:
        blocks = self.blocks(vectors)
        if rows is not None:
            count = len(blocks) * (rows.stop - rows.start) / self.shape[0]
            count = (
                1 if len(blocks) == 1 else thread_count() * max(round(count / thread_count()), 1)
            )
            blocks = in_grains(rows, self.grain, count)
        return blocks if isinstance(like, np.ndarray) else merged(blocks, _ON_DEVICE // vectors)

    def in_threads(self, share: Callable[[Sequence[slice]], Any], blocks: Sequence[slice]) -> Any:
        return in_threads(share, blocks) if self.threaded else [share(blocks)]

    # What the operator declares. The defaults assume nothing, and find out by applying it.

    @cached_property
    def row_energy(self) -> Array:
        """Squared row norms. A shorter array gives one value for each equal run of rows."""
        return estimate_energy(self.apply, self.shape[1], self.working_dtype)

    def column_energy(self, weight: Array) -> Array:
        """The diagonal of Aᴴ diag(weight) A; `weight` may be short, like `row_energy`."""
        root = np.sqrt(self.per_row(weight))
        energy = estimate_energy(
            lambda u: self.apply_adjoint((u * root).repeat(self.states, axis=0)),
            self.shape[0],
            self.working_dtype,
        )
        return np.broadcast_to(energy, self.shape[1])

    def is_generic(self) -> bool:
        """Whether rows are so unrelated that more equations than unknowns fix an exact fit."""
        return False

    def has_mean(self) -> bool:
        """Tell whether the rows share a mean, as 0/1 patterns and grey levels do."""
        return is_one_sided(self.apply(np.ones((1, self.shape[1]), self.working_dtype)))

    def in_own_basis(self) -> tuple["Operator", "Fourier | None"]:
        """The operator on the coordinates in which `diagonal_gram` holds, and the way to them."""
        return self, None

    def for_projection(self) -> "Operator | None":
        """A twin whose scaled columns are orthonormal, but for light that misses the detector."""
        return None

    def region(self) -> Array | None:
        """The entries of x that are of interest, if the others are only padding."""
        return None

    def reach(self) -> Array | None:
        """If each frame sees only a part of x: the spread of its light along each axis."""
        return None

    def restricted(self, rows: Array) -> "Operator | None":
        """With the other rows set to zero, if the operator has a way of its own to do so."""
        return None

    def is_linked(self) -> bool:
        """False if x is known to fall into parts that share no row, and so no phase."""
        return True

    def is_unique(self) -> bool:
        """False if many x, beyond the `twins`, are known to give each y."""
        return True

    def conjugated(self, y: Array) -> Array | None:
        """The intensities of conj(x), if those of x tell them."""
        return None

    def autocorrelation(self, y: Array) -> Array | None:
        """A picture, shaped like x, that is bright wherever x may be, if y gives one."""
        return None

    def start(
        self, y: Array, used: Array, real: bool, rng: np.random.Generator
    ) -> tuple[Array, float] | None:
        """A guess of x for a `rugged` search, better than chance; and the passes that it took."""
        return None

    def on_pattern(self, real: bool) -> tuple[Any, Shape | None]:
        """Return the operator on half of a real x's diffraction pattern, and its whole shape."""
        return None, None

    def on(self, device: Device) -> "Operator":
        """With its passes on that device, if they can be."""
        from phaseless.operators.storage.on_device import OnDevice

        return OnDevice(self, device) if self.portable else self

    def compact(self, vectors: int) -> tuple["Operator", Array]:
        """A cheaper, less precise B and row factors s with A ≈ diag(s) B; s may be short."""
        return self, np.ones(1)

    @property
    def precision(self) -> float:
        """The relative error of one application in `working_dtype`."""
        return float(np.finfo(self.working_dtype).eps)

    def to_matrix(self) -> Array:
        """All entries."""
        return self.apply(np.eye(self.shape[1], dtype=self.working_dtype)).T

    def mixups(self) -> Iterator[tuple[str, Callable[[Array], Array]]]:
        """Likely mistakes in the order of y: a description, and what undoes it on a stack."""
        yield "y is in the reverse order of the operator's output", lambda y: y[:, ::-1]
        yield "y lags one row (or frame) behind the operator", lambda y: np.roll(y, -1, axis=1)
        yield "y is one row (or frame) ahead of the operator", lambda y: np.roll(y, 1, axis=1)

    def per_row(self, values: Array) -> Array:
        """Spell a short array out, to one value a row."""
        return np.repeat(values, self.shape[0] // len(values))
