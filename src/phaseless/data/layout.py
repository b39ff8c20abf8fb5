"""Between the user's axes and the solver's stacks, which hold one flat system a row."""

from dataclasses import dataclass
from math import prod

from phaseless.arrays import Array, Shape
from phaseless.errors import InputError


@dataclass(frozen=True)
class Layout:
    batch: Shape
    leading: bool

    @staticmethod
    def of(shape: Shape, core: Shape, leading: bool, name: str) -> "Layout":
        """Find the batch axes of an array whose single systems have the shape `core`."""
        first, last = shape[: len(core)], shape[-len(core) :]
        if (last if leading else first) == core:
            return Layout(shape[: -len(core)] if leading else shape[len(core) :], leading)
        remedy = f"A batch adds axes {'before' if leading else 'after'} that."
        if core in (first, last) or shape == core[::-1]:
            remedy += f" Transpose {name}."
        elif prod(shape) == prod(core):
            remedy += f" Reshape {name}."
        else:
            remedy += f" Check that {name} belongs to this A, and that A is not transposed."
        raise InputError(f"{name} has shape {shape}, but A needs {core}. {remedy}")

    @property
    def systems(self) -> int:
        return prod(self.batch)

    def stack(self, array: Array) -> Array:
        """(systems, entries); a view where NumPy can make one."""
        if self.leading:
            return array.reshape(self.systems, -1)
        return array.reshape(-1, self.systems).T

    def stack_modes(self, array: Array) -> Array:
        """(systems, modes, entries), of an array whose last axis counts modes."""
        if self.leading:
            return array.reshape(self.systems, -1, array.shape[-1]).transpose(0, 2, 1)
        return array.reshape(-1, self.systems, array.shape[-1]).transpose(1, 2, 0)

    def shape_of(self, core: Shape) -> Shape:
        return self.batch + core if self.leading else core + self.batch

    def unstack(self, stack: Array, core: Shape) -> Array:
        """The inverse of either."""
        if stack.ndim == 3:
            order = (0, 2, 1) if self.leading else (2, 0, 1)
            return stack.transpose(order).reshape(*self.shape_of(core), -1)
        return (stack if self.leading else stack.T).reshape(self.shape_of(core))


def placement(shape: Shape, whole: Shape, name: str) -> Shape:
    """`shape` padded with ones, in the only way in which it repeats to `whole`."""
    spare = len(whole) - len(shape)
    padded = {(1,) * before + shape + (1,) * (spare - before) for before in range(spare + 1)}
    fits = sorted(
        way for way in padded if all(a in (1, b) for a, b in zip(way, whole, strict=True))
    )
    if len(fits) == 1:
        return fits[0]
    if fits:
        ways = " or ".join(map(str, fits))
        raise InputError(
            f"{name} of shape {shape} fits y of shape {whole} in more than one way. "
            f"Reshape it to {ways}."
        )
    raise InputError(
        f"{name} of shape {shape} does not fit y of shape {whole}. "
        "Give it the axes of y, with size 1 where it repeats."
    )
