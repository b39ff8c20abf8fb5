"""Microwave imaging with a frequency-diverse aperture (Fromenteze et al. 2016)."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import Array, Seed, gaussian, numeric
from phaseless.errors import InputError, warn_undersampled
from phaseless.instruments.optics import finite, positive
from phaseless.operators.dense import Dense
from phaseless.runtime import memory

LIGHT_SPEED = 299_792_458.0


class Metasurface(Dense):
    """Entry (f, t, r) is Σ over the scene of transmit[f, t] · x · receive[f, r]: single scattering.

    Both hold fields in the scene, as (frequencies, antennas, *shape of x). Without `receive`, the
    transmitting antennas also receive.
    """

    def __init__(self, transmit: ArrayLike, receive: ArrayLike | None = None) -> None:
        sent = numeric(transmit, "transmit")
        if not 3 <= sent.ndim <= 5:
            raise InputError(
                f"transmit has shape {sent.shape}, but must be (frequencies, antennas, *shape of "
                "the scene). Write one antenna as transmit[:, None]."
            )
        count, scene = len(sent), sent.shape[2:]
        sent = finite(sent, "transmit", sent.shape)
        heard = sent if receive is None else finite(receive, "receive", (count, None, *scene))
        shape = count, sent.shape[1], heard.shape[1]
        memory.require(16 * sent.size * shape[2], "The matrix of this scene")
        super().__init__((sent[:, :, None] * heard[:, None] + 0j).reshape(np.prod(shape), -1))
        self.input_shape, self.output_shape = scene, shape
        distinct = self.shape[0] if receive is not None else count * shape[1] * (shape[1] + 1) // 2
        if distinct < 3 * self.shape[1]:
            warn_undersampled(
                f"{distinct} distinct measurements are under three for each of {self.shape[1]} "
                "voxels; add frequencies or antennas, or give a prior"
            )

    @classmethod
    def from_apertures(
        cls,
        frequencies: ArrayLike,
        scene: Sequence[ArrayLike],
        transmit: ArrayLike,
        transmit_positions: ArrayLike,
        receive: ArrayLike | None = None,
        receive_positions: ArrayLike | None = None,
    ) -> Self:
        """From the fields on the apertures, as a near-field scan gives them. In hertz and metres.

        `transmit` is (frequencies, antennas, points), at `transmit_positions` (points, 3).
        `scene` holds the three axes of the voxel grid, in the order of those coordinates.
        Each point radiates exp(−ikr) / r.
        """
        hertz = finite(frequencies, "frequencies", (None,)).real
        positive(frequencies=hertz.min())
        if len(scene) != 3:
            raise InputError("scene must hold three axes: the voxels' coordinates along each.")
        axes = [finite(np.atleast_1d(axis), "An axis of the scene", (None,)).real for axis in scene]
        voxels = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
        sent = _radiated(hertz, voxels, transmit, transmit_positions, "transmit")
        where = transmit_positions if receive_positions is None else receive_positions
        operator = cls(
            sent, None if receive is None else _radiated(hertz, voxels, receive, where, "receive")
        )
        if any(
            len(axis) > 1 and np.ptp(axis) / (len(axis) - 1) < LIGHT_SPEED / hertz.max() / 4
            for axis in axes
        ):
            warn_undersampled("voxels closer than a quarter of a wavelength cannot be told apart")
        return operator

    @classmethod
    def random(
        cls,
        frequencies: ArrayLike,
        scene: Sequence[ArrayLike],
        width: float,
        antennas: int = 2,
        rng: Seed = None,
    ) -> Self:
        """Leaky cavities that transmit, and as many that receive, in a square aperture.

        The aperture is centred on the origin, across the first two axes. Its 16 × 16 holes have
        independent Gaussian fields, as they do at frequencies that are a mode of the cavity apart.
        """
        positive(width=width)
        holes = np.indices((16, 16, 1)).reshape(3, -1).T * (width / 15) - [width / 2, width / 2, 0]
        size = 2, np.size(frequencies), antennas, len(holes)
        sent, heard = gaussian(np.random.default_rng(rng), size, complex)
        return cls.from_apertures(frequencies, scene, sent, holes, heard)


def _radiated(
    hertz: Array, voxels: Array, fields: ArrayLike, places: ArrayLike, name: str
) -> Array:
    from scipy.spatial.distance import cdist

    points = finite(places, f"{name}_positions", (None, 3)).real
    sources = finite(fields, name, (len(hertz), None, len(points)))
    memory.require(48 * len(points) * voxels.size / 3, "The way from the aperture to this scene")
    distance = cdist(points, voxels.reshape(-1, 3))
    if not distance.all():
        raise InputError("A voxel lies on the aperture. Move the scene in front of it.")
    numbers = 2 * np.pi * hertz / LIGHT_SPEED
    waves = [
        own @ (np.exp(-1j * k * distance) / distance)
        for k, own in zip(numbers, sources, strict=True)
    ]
    return np.reshape(waves, (*sources.shape[:2], *voxels.shape[:3]))
