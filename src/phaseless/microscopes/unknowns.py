"""Changes of x and of a microscope's parameters, scaled so that the loss curves alike in all."""

from typing import Any

import numpy as np

from phaseless.arrays import Array, abs2
from phaseless.instruments.microscope import Freedom, Microscope
from phaseless.instruments.optics import frequencies, unit_phasors

LOGARITHMIC = "gains", "pupil"
_COARSE, _SOFT = 1 / 6, 4  # of a frame's frequencies; times less sensed than the amplitude
_SOFTEST = 1e-5  # of the curvature in the amplitude: no phase is scaled up further
_DIM = 1e-3  # of the mean curvature: what is seen less is not scaled up any further


class Picture:
    """x = (start + fine detail) · exp(i · coarse phase).

    The frames barely sense a coarse phase, so it gets unknowns of its own, with far longer steps.
    """

    def __init__(self, model: Microscope, x: Array, smoothing: float) -> None:
        """The prior adds `smoothing` · |∇ change|² to the loss."""
        assert model.fourier is not None
        self.start, self.fourier, core = x, model.fourier, model.in_own_basis()[0]
        light = core.column_energy(np.ones(1)).reshape(x.shape) / 2
        grid = frequencies(x.shape, centred=model.is_centred)
        prior = smoothing * sum(4 * np.sin(np.pi * f) ** 2 for f in grid)
        curvature = light + prior + _DIM * light[light > 0].mean()
        self.scale = ((light + prior > 0) / np.sqrt(curvature)).astype(np.float32)

        steps = np.ix_(*(np.arange(-(k := int(_COARSE * size)), k + 1) for size in model.padded))
        in_amplitude, in_phase = transfer(model, *np.broadcast_arrays(*steps))
        squares: Any = sum(
            (2 * np.pi * k / size) ** 2 for k, size in zip(steps, x.shape, strict=True)
        )
        in_phase = in_phase + 2 * smoothing * squares
        soft = (_SOFT * in_phase < in_amplitude) & (squares > 0)
        # Of soft frequencies, only those that are joined to the lowest.
        soft &= (
            squares <= 2 * squares[~soft & (squares > 0)].min(initial=np.inf) + squares.max() / 16
        )
        kept = [soft.any(axis=1), soft.any(axis=0)]
        curvature = (in_phase + _SOFTEST * in_amplitude.max()) * abs2(x).mean()
        self.boost = (soft / np.sqrt(curvature))[np.ix_(*kept)].astype(np.float32)
        self.waves = [
            _hartley(n, k.ravel()[own]) for n, k, own in zip(x.shape, steps, kept, strict=True)
        ]
        self.size = 2 * x.size + self.boost.size

    def at(self, vector: Array) -> tuple[Array, Array]:
        """Return x, and its factor of coarse phase."""
        fine, coarse = np.split(vector, [2 * self.start.size])
        spectrum = fine.view(np.complex64) * self.scale.ravel()
        x = self.start + self.fourier.inverse(spectrum[None]).reshape(self.start.shape)
        phase = self.waves[0] @ (self.boost * coarse.reshape(self.boost.shape)) @ self.waves[1].T
        x *= (turn := unit_phasors(phase))
        return x, turn

    def pulled(self, gradient: Array, x: Array, turn: Array) -> list[Array]:
        """Take a gradient in x back to the vector."""
        coarse = self.waves[0].T @ np.ascontiguousarray((gradient * x.conj()).imag) @ self.waves[1]
        fine = self.fourier.forward((gradient * turn.conj()).reshape(1, -1))[0] * self.scale.ravel()
        return [fine.view(np.float32), (self.boost * coarse).ravel()]


def _response(model: Microscope, rows: Array, columns: Array) -> tuple[Array, Array, Array]:
    """Return the curvature in a weak object's spectrum at f and at −f, and what ties the two."""
    beam = model.light_at(np.zeros((1, 1), int), np.zeros((1, 1), int))
    ahead, behind = (model.light_at(sign * rows, sign * columns) for sign in (1, -1))
    parts = abs2(ahead), abs2(behind), np.sign(beam.conj()) ** 2 * ahead * behind
    return tuple(model.share / 2 * part.sum(axis=0) for part in parts)


def transfer(model: Microscope, rows: Array, columns: Array) -> tuple[Array, Array]:
    """Return the curvature in a weak object's amplitude, and in its phase, at some frequencies."""
    ahead, behind, tied = _response(model, rows, columns)
    return (ahead + behind) / 2 + tied.real, np.maximum((ahead + behind) / 2 - tied.real, 0)


def sensitivities(model: Microscope, rows: Array, columns: Array) -> tuple[Array, Array]:
    """Return the curvature in the mix of amplitude and phase that is sensed best, and worst."""
    ahead, behind, tied = _response(model, rows, columns)
    apart = np.hypot((ahead - behind) / 2, abs(tied))
    return (ahead + behind) / 2 + apart, np.maximum((ahead + behind) / 2 - apart, 0)


def _hartley(size: int, steps: Array) -> Array:
    angles = 2 * np.pi * np.outer(np.arange(size), steps) / size
    return ((np.cos(angles) + np.sin(angles)) / size**0.5).astype(np.float32)


def _span(rows: Array) -> Array:
    """Return orthonormal columns that span some rows, of which some may be zero."""
    rows = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300)
    sizes, axes = np.linalg.eigh(rows @ rows.T)
    return rows.T @ (axes / np.sqrt(abs(sizes) + 1e-300))[:, sizes > 1e-10]


class Knob:
    """The change of a parameter along one of its freedoms."""

    def __init__(self, freedom: Freedom, curvature: Array) -> None:
        """A complex parameter has a complex `curvature`, for its real and its imaginary part."""
        self.parameter, self._like = freedom.parameter, curvature
        bend = self._flat(curvature)
        if freedom.terms is not None:
            terms = self._flat(freedom.terms)
            sizes, axes = np.linalg.eigh((terms * bend) @ terms.T)
            seen = sizes > 1e-12 * sizes.max()
            self._terms: Any = (axes[:, seen] / np.sqrt(sizes[seen])).T @ terms
            self.size = len(self._terms)
            return
        typical = np.median(bend[bend > 0]) if bend.any() else 1
        self._terms, self._scale = None, (bend > 0) / np.sqrt(bend + _DIM * typical)
        pinned = np.zeros((0, len(bend))) if freedom.pinned is None else self._flat(freedom.pinned)
        self._pinned, self.size = _span(pinned * self._scale), len(bend)

    def _flat(self, values: Array) -> Array:
        lead = values.shape[: values.ndim - self._like.ndim]
        return np.ascontiguousarray(values, self._like.dtype).reshape(*lead, -1).view(float)

    def _unpinned(self, vector: Array) -> Array:
        return vector - self._pinned @ (vector @ self._pinned)

    def change(self, vector: Array) -> Array:
        flat = self._scale * self._unpinned(vector) if self._terms is None else vector @ self._terms
        return flat.view(self._like.dtype).reshape(self._like.shape)

    def pulled(self, gradient: Array) -> Array:
        flat = self._flat(gradient)
        return self._unpinned(self._scale * flat) if self._terms is None else self._terms @ flat


def curvature_of(name: str, model: Microscope, spectrum: Array) -> Array:
    """Return the loss for a unit change in each entry of a parameter, or of its logarithm."""

    def along(z: Array) -> Array:
        bend = model.hessian_diagonal(name, z)
        assert bend is not None
        return bend * model.share / 2 * (abs2(model.parameters[name]) if name in LOGARITHMIC else 1)

    if name != "pupil":
        return along(spectrum)
    # The phase of the beam itself shows only against the light that the specimen scatters.
    sizes = abs(spectrum)
    scattered = np.sqrt(max(np.sum(sizes**2, dtype=float) - sizes.max() ** 2, 0))
    return along(spectrum) + 1j * along(np.minimum(sizes, scattered))


def changed(model: Microscope, changes: dict[str, Array]) -> Microscope:
    values = model.parameters | {"background": background_of(model)}
    new = {
        k: values[k] * np.exp(c) if k in LOGARITHMIC else values[k] + c for k, c in changes.items()
    }
    return model.replace(**new) if new else model


def background_of(model: Microscope) -> Array:
    return np.zeros((len(model.in_use), 1, 1)) if model.background is None else model.background
