"""Focusing and imaging through a fibre or a diffuser that has been calibrated."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import TINY, Array, Shape, abs2, numeric
from phaseless.data.alignment import phase_of
from phaseless.diagnostics.conjugation import find_conjugations
from phaseless.errors import InputError, choose
from phaseless.operators import Operator
from phaseless.result import Result
from phaseless.solve import solve

KNOWN = -1  # the group of the pixels whose conjugation is the true one
_STARTS, _STEPS = 16, 20  # phases of a focus, and steps from each
_SURE = 3  # times the misfit of the better conjugation, which the worse must leave
_MODULATORS = {"binary": lambda field: (field.real > 0) * 1.0, "phase": phase_of}


@dataclass(frozen=True, eq=False)
class TransmissionMatrix:
    """Takes a pattern at the input to the field at each pixel of a camera. Make it with `of`."""

    matrix: Array
    """(*frame, inputs). Each pixel's row has a phase of its own, which no intensity shows."""
    usable: Array
    """Flags of the pixels whose calibration has converged."""
    groups: Array
    """Pixels of one label share a conjugation. It is the true one where the label is −1."""
    reference: Array
    """The field at each pixel that no pattern changes."""
    background: Array

    @staticmethod
    def of(result: Result) -> "TransmissionMatrix":
        """Return the matrix that `solve(patterns, frames)` has found, or that was saved from it."""
        frame = np.shape(result.converged) if isinstance(result, Result) else ()
        x = numeric(result.x, "x") if frame else np.zeros(0)
        if not frame or x.shape[1:] != frame:
            raise InputError(
                "A transmission matrix needs the result of solve(patterns, frames), with one flat "
                "pattern a row, one frame for each, and no rank."
            )
        usable, groups = result.converged, np.full(frame, KNOWN)
        fields = np.moveaxis(x, 0, -1), usable, groups
        found = TransmissionMatrix(*fields, result.noise.reference, result.noise.background)
        if not result.up_to_conjugation:
            return found
        flipped, groups = find_conjugations(x.reshape(len(x), -1).T, usable.ravel())
        return found._conjugated(flipped.reshape(frame), groups.reshape(frame))

    def predict(self, patterns: ArrayLike) -> Array:
        """Return the frame that a flat pattern gives, or a stack of frames for a stack of them."""
        patterns, inputs = numeric(patterns, "patterns"), self.matrix.shape[-1]
        if patterns.shape[-1:] != (inputs,) or not np.isfinite(patterns).all():
            raise InputError(
                f"patterns has shape {patterns.shape}, but must end in the {inputs} inputs of the "
                "calibration, and be finite."
            )
        return abs2(np.inner(patterns, self.matrix) + self.reference) + self.background

    def with_phases(self, patterns: ArrayLike, frames: ArrayLike) -> "TransmissionMatrix":
        """Return the matrix with the true conjugation, from the frames of some complex patterns.

        One pattern settles a large group of pixels. A pixel on its own needs about eight.
        """
        patterns, frames = numeric(patterns, "patterns"), numeric(frames, "frames")
        predictions = self.predict(patterns), self.predict(patterns.conj())
        if frames.shape != predictions[0].shape:
            raise InputError(
                f"frames has shape {frames.shape}, but must be {predictions[0].shape}."
            )
        if np.allclose(*predictions, rtol=1e-3, atol=0):
            raise InputError(
                "These patterns are real, so they cannot tell a row from its conjugate."
            )
        labels = self.groups.ravel() - KNOWN
        misses = (np.sqrt(np.maximum(p, 0)) - np.sqrt(np.maximum(frames, 0.0)) for p in predictions)
        plain, other = (
            np.bincount(
                labels, np.nansum((miss * self.usable).reshape(-1, len(labels)) ** 2, axis=0)
            )[labels].reshape(self.groups.shape)
            for miss in misses
        )
        is_sure = np.maximum(plain, other) > _SURE * np.minimum(plain, other)
        flipped = (other < plain) & (self.groups != KNOWN)
        return self._conjugated(flipped, np.where(is_sure, KNOWN, self.groups))

    def focus(self, target: Any, modulator: str = "binary") -> Array:
        """Return the flat pattern that sends the most light to some pixels.

        `target` indexes a frame: one pixel as `(row, column)`, or a boolean frame. The `modulator`
        is "binary" for mirrors that are on or off, or "phase".
        """
        shown = choose("modulator", modulator, _MODULATORS)
        chosen = np.zeros(self.usable.shape, bool)
        try:
            chosen[tuple(target) if isinstance(target, list) else target] = True
        except IndexError as error:
            raise InputError(f"target does not index a frame of {chosen.shape}: {error}") from error
        chosen &= self.usable
        if not chosen.any():
            raise InputError("target holds no pixel whose calibration has converged.")
        if modulator == "phase" and (self.groups[chosen] != KNOWN).any():
            raise InputError(
                "The conjugation of the target is not known, and a phase pattern depends on it. "
                "Record some frames of phase patterns, and pass them to with_phases."
            )
        rows, offset = self.matrix[chosen], self.reference[chosen]
        rows, offset = rows / (size := abs(rows).max() + TINY), offset / size
        turns = np.exp(2j * np.pi * np.arange(_STARTS) / _STARTS)
        fields = turns[:, None] * phase_of(rows @ rows[0].conj() + 0j)
        for _ in range(_STEPS):  # each step raises the sum of the amplitudes at the target
            patterns = shown(phase_of(fields) @ rows.conj())
            fields = patterns @ rows.T + offset
        return patterns[abs(fields).sum(axis=1).argmax()]

    def image(self, frame: ArrayLike, shape: Shape | None = None, **options: Any) -> Result:
        """Solve for the input that gave a frame, flat or not. `options` are those of `solve`.

        `shape` lays the input out as a picture, which a prior may need. With a reference field, x
        has its strength as one more last entry.
        """
        frame, used = numeric(frame, "frame"), self.usable
        if frame.shape not in (used.shape, (used.size,)):
            raise InputError(
                f"frame has shape {frame.shape}, but the calibration has {used.shape}."
            )
        if options.get("domain") not in ("real", "nonnegative"):
            # A complex input needs rows that agree, so the largest group serves alone.
            sizes = np.bincount(self.groups[used] - KNOWN, minlength=1)
            used = used & (self.groups == sizes.argmax() + KNOWN)
        if used.sum() <= self.matrix.shape[-1]:
            raise InputError(
                f"Only {used.sum()} pixels are calibrated and share a conjugation, for "
                f"{self.matrix.shape[-1]} inputs. Use with_phases, or domain='real' if x is real."
            )
        rows = self.matrix.reshape(used.size, -1)
        if self.reference.any():
            rows = np.column_stack([rows, self.reference.ravel()])
        A = rows if shape is None else _on_pictures(rows, shape)
        mask = used & numeric(options.pop("mask", True), "mask").astype(bool)
        known: dict[str, Any] = (
            {"background": self.background.ravel()} if self.background.any() else {}
        )
        return solve(A, frame.ravel(), mask=mask.ravel(), **known | options)

    def _conjugated(self, flipped: Array, groups: Array) -> "TransmissionMatrix":
        matrix = np.where(flipped[..., None], self.matrix.conj(), self.matrix)
        reference = np.where(flipped, self.reference.conj(), self.reference)
        return replace(self, matrix=matrix, reference=reference, groups=groups)


def _on_pictures(rows: Array, shape: Shape) -> Operator:
    if prod(shape) != rows.shape[1]:
        raise InputError(f"shape is {shape}, but must hold the {rows.shape[1]} entries of x.")
    return Operator.from_functions(
        lambda x: rows @ x.ravel(),
        lambda u: (u.conj() @ rows).conj().reshape(shape),
        shape,
        len(rows),
    )
