"""What the strategy fits: a map from x and named parameters to the field at the detector."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from copy import copy
from functools import cached_property
from math import prod
from typing import Any, Self, TypeAlias

import numpy as np

from phaseless.arrays import Array, Shape, floating, is_single
from phaseless.data.alignment import relative_error
from phaseless.data.layout import Layout

Gradients: TypeAlias = dict[str, Array]
"""By the name of the unknown. That of x is "x", and has the shape (1, n)."""
Pullback: TypeAlias = Callable[[Array, Gradients], None]
"""Adds the gradients of Re⟨v, field⟩ to those that it is given. It may overwrite v."""


class Model(ABC):
    """A forward model. `Operator` is the simplest one: it is linear in x, and has no parameters.

    A model never changes: `replace` returns another.
    """

    input_shape: Shape
    output_shape: Shape
    dtype: np.dtype[Any]

    states = 1
    """How many mutually incoherent fields one x gives. Their intensities add."""
    pixel_size: float | None = None
    """The size of an entry of x, in the user's unit of length."""
    is_linear = True
    """The field is linear in x, whatever it is in the parameters."""

    parameters: dict[str, Array] = {}  # noqa: RUF012  (shared, and never changed)
    """The values that `refine=` can fit, by name."""
    positive: Collection[str] = ()
    """The parameters that are fitted by their logarithm, and so keep their sign."""
    missing: tuple[str, ...] = ()
    """The parameters that have no value until `guessed` gives them one. They are always fitted."""

    guessed_parts: tuple[str, ...] = ()
    """The parameters of which only a part was given. They too are always fitted."""
    background: Array | None = None
    """Light that adds to each frame, whatever x is."""

    steps_by_frames = False
    """It is a scan, which is found and calibrated by steps on a few frames at a time."""
    ill_conditioned = False
    """The data barely sense a part of x, so it needs its own `starts`, and rounds of descent."""
    has_a_rim = False
    """Its light fades out toward the edge of x, where descent alone leaves twists in the phase."""
    has_twins = False
    """It has trivial ambiguities beyond the global phase, which `twins` lists."""

    is_camera = True
    """Its frames may have defects. Otherwise, even a frame of zeros is data."""
    convention = ""
    """A sentence on a sign or an order that was assumed, and that no fit can check."""
    advice = "Check that y belongs to this A, in this order, or give a guess as init."
    """The one thing to try when no fit explains y."""

    @abstractmethod
    def linearize(self, z: Array, rows: slice, names: Collection[str]) -> tuple[Array, Pullback]:
        """Return the fields (states, rows) of one flat x (1, n), and their pullback.

        The pullback gives the gradients in x and in the named parameters.
        """

    def hessian_diagonal(self, name: str, z: Array) -> Array | None:
        """Return about how much Σ|field|² a unit change in each entry of a parameter makes.

        None has it estimated from random pullbacks.
        """
        return None

    def replace(self, **parameters: Any) -> Self:
        """Return the same model with other values of some parameters."""
        twin = copy(self)
        for name in vars(self):
            if isinstance(getattr(type(self), name, None), cached_property):
                del vars(twin)[name]
        twin.parameters = self.parameters | parameters
        twin.missing = tuple(name for name in self.missing if name not in parameters)
        return twin

    @property
    def setup(self) -> dict[str, Any]:
        """What else a solve can find, by the names that `replace` takes. It has no gradient."""
        return {}

    @property
    def refinable(self) -> Collection[str]:
        """The names that `refine=` takes. Only the default strategy fits more than `parameters`."""
        return self.parameters.keys()

    def with_fitted(self, parameters: dict[str, Array]) -> Self:
        """Return the model as a solve that has found these parameters returns it."""
        return self.replace(**parameters)

    def changes_from(self, stated: Self, names: Collection[str]) -> dict[str, tuple[Any, Any]]:
        """Return what was stated and what was found, in the user's units. NaN was not stated."""
        before = stated.parameters | dict.fromkeys(stated.missing, np.array(np.nan))
        return {name: (before[name], self.parameters[name]) for name in sorted(names)}

    def guessed(self, y: Array, used: Array) -> Self:
        """Return the model with a first guess of its `missing` parameters, made from the frames."""
        return self

    def starts(self, y: Array, used: Array, refined: Collection[str]) -> Iterator[Array]:
        """Yield guesses of x, up to a factor. The first that fits about as well as any is taken."""
        yield np.ones(self.input_shape, complex)

    def partial_models(self) -> Iterator[tuple[Self, float]]:
        """Yield the model on the frames to fit first, each time more, with their share of all."""
        return iter(())

    def fix_gauge(self, x: Array, names: Collection[str]) -> tuple[Self, Array]:
        """Settle what x and the named parameters can trade without changing the intensities.

        The names "scale" and "ramp" say that a prior, or a very close fit, has settled those.
        """
        return self, x

    def gauge_errors(self, x: Array, names: Collection[str]) -> dict[str, float]:
        """Return the relative errors that x may owe to what it nearly trades with, by finding."""
        return {}

    def twins(self, x: Array, near: Array) -> Iterator[Array]:
        """Yield the trivial ambiguities of x: of each kind, the one that is closest to `near`."""
        yield x

    def readings(self, x: Array) -> dict[str, Array]:
        """Return what a user reads off x, by name, to be saved with it."""
        return {}

    def frames_alike(self) -> Array | None:
        """Flag the frames that are about equally bright, whatever x is."""
        return None

    def misreading(self, y: Array) -> str | None:
        """Name a mistake of convention that y shows at a glance, with its remedy."""
        return None

    def alternatives(self, x: Array, noise: float) -> Iterator[Array]:
        """Yield other x that might fit as well as this one, whose relative `noise` is given."""
        return iter(())

    def nearest_twin(self, x: Array, near: Array) -> Array:
        """Return the one of a flat x's `twins` that is closest to another, but for its phase."""
        near = near.reshape(self.input_shape)
        twins = self.twins(x.reshape(self.input_shape), near)
        return min(twins, key=lambda twin: relative_error(twin * (near != 0), near)).ravel()

    def layout(self, shape: Shape, core: Shape, name: str) -> Layout:
        """Find the batch axes: they trail for a map between vectors, and lead otherwise."""
        return Layout.of(shape, core, len(self.input_shape + self.output_shape) > 2, name)

    @cached_property
    def shape(self) -> tuple[int, int]:
        return prod(self.output_shape), prod(self.input_shape)

    @property
    def is_complex(self) -> bool:
        return self.dtype.kind == "c"

    @cached_property
    def working_dtype(self) -> np.dtype[Any]:
        return floating(single=is_single(self.dtype), is_complex=self.is_complex)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.input_shape} -> {self.output_shape}, {self.dtype})"
