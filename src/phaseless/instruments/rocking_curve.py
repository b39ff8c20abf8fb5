"""A crystal that is rocked through a Bragg peak: Bragg coherent diffraction imaging."""

from collections.abc import Sequence
from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import Array, Shape, numeric
from phaseless.errors import InputError, choose
from phaseless.instruments.optics import finite, positive
from phaseless.instruments.oversampled_fourier import OversampledFourier, extent_of
from phaseless.instruments.peak_window import binned, brightest, lit_window
from phaseless.operators.functions import as_shape

_DIRECTIONS = {
    name + sign: value * np.eye(3)[axis]
    for axis, name in enumerate("xyz")
    for sign, value in (("+", 1), ("-", -1))
}
_FLAT = 0.02  # the volume of three unit steps: with less, the frames do not sweep through the peak
_ARTEFACTS = 3e-3  # of the autocorrelation's power, which flaws of the camera may put far out
_OVERSAMPLING = 3.5  # that binning leaves, against the extent of x, which so falls short by a fifth


class RockingCurve(OversampledFourier):
    """The frames (frames, rows, columns) of a camera on a Bragg peak, as the crystal is turned.

    The beam runs along z, y points up, and x is y × z. The camera's arm is turned toward x by
    `horizontal_angle`, and then raised by `vertical_angle`. With both at 0, the rows and columns
    count along `camera_axes`. From frame to frame, the crystal turns right-handedly about
    `rocking_axis` by `rocking_step`. Angles are in radians. The grain comes in the unit of the
    wavelength.
    """

    advice = (
        "Check the flat field and the bad pixels, and that a fringe is at least two pixels and two "
        "frames wide."
    )

    def __init__(
        self,
        shape: Shape,
        wavelength: float,
        camera_pixel: ArrayLike,
        camera_distance: float,
        horizontal_angle: float,
        vertical_angle: float,
        rocking_step: float,
        rocking_axis: str = "y+",
        camera_axes: Sequence[str] = ("y-", "x+"),
    ) -> None:
        if len(shape := as_shape(shape, "shape")) != 3:
            raise InputError(
                f"A rocking curve has frames, rows and columns, not the shape {shape}."
            )
        super().__init__(shape)
        pixel = numeric(camera_pixel, "camera_pixel").ravel()
        pixel = finite(pixel.repeat(2) if pixel.size == 1 else pixel, "camera_pixel", (2,)).real
        positive(wavelength=wavelength, camera_distance=camera_distance, camera_pixel=pixel.min())
        angles = [horizontal_angle, vertical_angle, rocking_step]
        across, up, step = finite(angles, "The two angles and the step", (3,)).real
        arm = _turn(1, across) @ _turn(0, -up)
        self.scattering_vector = (arm[:, 2] - _DIRECTIONS["z+"]) / wavelength
        """Normal to the lattice planes, and one over their spacing long."""
        axis = choose("rocking_axis", rocking_axis, _DIRECTIONS)
        on_camera = arm @ _camera_axes(camera_axes) * pixel / (camera_distance * wavelength)
        self.steps = np.column_stack([step * np.cross(self.scattering_vector, axis), on_camera])
        """The step in the crystal's own reciprocal space that each axis of y takes, as columns."""
        if not abs(np.linalg.det(self.steps)) > _FLAT * np.linalg.norm(self.steps, axis=0).prod():
            raise InputError(
                f"Rocking about {rocking_axis} by {step:g} rad does not move the camera through "
                "this peak. Check rocking_axis, rocking_step and the two angles."
            )

    @property
    def voxel(self) -> Array:
        return np.linalg.inv(self.steps * self.output_shape).T

    @property
    def setup(self) -> dict[str, Any]:
        return super().setup | {"voxel": self.voxel, "scattering_vector": self.scattering_vector}

    def around_peak(
        self, frames: ArrayLike, crop: ArrayLike | None = None, bin: ArrayLike | None = None
    ) -> tuple[Self, Array]:
        """Return the instrument and the y of the part of the frames that the peak lights.

        Frames or pixels are added up where the fringes are wider than they need be. `crop` and
        `bin` state the size of that part and those numbers, for each of the three axes. Bad pixels
        are NaN.
        """
        y = numeric(frames, "frames")
        if y.shape != self.output_shape or y.dtype.kind == "c":
            raise InputError(
                f"The frames must be real, of shape {self.output_shape}: not {y.shape}."
            )
        light = np.nan_to_num(y.astype(np.float32), posinf=0, neginf=0)
        peak = brightest(light)
        window = lit_window(light, peak, None if crop is None else _triple(crop, "crop"))
        light, y = light[window], np.where(np.isfinite(y[window]), y[window], np.nan)
        fringe = light.shape / extent_of(light, _ARTEFACTS)
        factors = np.maximum(fringe // _OVERSAMPLING, 1).astype(int)
        y, first = binned(y, factors := factors if bin is None else _triple(bin, "bin"))
        first += [part.start for part in window]
        origin = (peak - first - (factors - 1) / 2) / factors
        part = copy(self).replace()
        OversampledFourier.__init__(part, y.shape, offset=origin - np.array(y.shape) // 2)
        part.steps = self.steps * factors
        return part, y


def _turn(axis: int, angle: float) -> Array:
    from scipy.spatial.transform import Rotation

    return Rotation.from_rotvec(angle * np.eye(3)[axis]).as_matrix()


def _camera_axes(names: Any) -> Array:
    if isinstance(names, str) or sorted(str(name)[:1] for name in np.ravel(names)) != ["x", "y"]:
        raise InputError(
            f"camera_axes is {names!r}, but must be the directions in which the rows and the "
            'columns count, one along x and one along y, such as ["y-", "x+"].'
        )
    return np.column_stack([choose("direction", name, _DIRECTIONS) for name in names])


def _triple(value: ArrayLike, name: str) -> Array:
    sizes = numeric(value, name).ravel()
    if sizes.size not in (1, 3) or sizes.dtype.kind not in "iu" or sizes.min() < 1:
        raise InputError(
            f"The peak's {name} is {value!r}, but must be whole numbers, one or three of them."
        )
    return np.resize(sizes, 3).astype(int)
