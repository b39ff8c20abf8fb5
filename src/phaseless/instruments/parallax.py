"""The defocus and the rotation of a scan, from how the pictures in single pixels are displaced.

Each bright pixel of the camera sees its own picture of the object over the scan. Behind a
defocused probe, that picture is displaced by the defocus times the pixel's frequency. So the
frames' transform over the scan and the camera has a ridge, whose slope is the defocus.
"""

from typing import NamedTuple

import numpy as np

from phaseless.arrays import TINY, Array, abs2, fixed_rng
from phaseless.runtime.fourier import transform

MOST_FRAMES = 600  # from the middle of the scan; more only sharpen a clear peak
_MOST_VALUES = 1 << 22  # of the transform
_BRIGHT = 0.2  # of the brightest pixels' mean
_ALIASED = 1.2  # cycles a scan step: finer detail folds back, but still adds to the ridge
_COARSE = 1  # scan steps
_ANGLES = np.radians(np.arange(-90, 90, 3))
_MIRRORS = np.eye(2), np.diag([1.0, -1.0])


class Geometry(NamedTuple):
    blur: float
    """Pixels by which a ray is displaced, for each cycle a pixel of its frequency."""
    matrix: Array
    """Takes the stated (row, column) positions to the camera's axes, from the right."""
    score: float = 0


def turn(angle: float) -> Array:
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


class Parallax:
    """`frames` have the stated `places`, and `mean` is their mean. Far ones are in FFT order."""

    def __init__(
        self, frames: Array, mean: Array, places: Array, step: float, far: bool, depths: Array
    ) -> None:
        self.depths = depths * far  # what each slice adds to the blur
        bright = mean > _BRIGHT * np.quantile(mean, 0.995)
        contrast = frames[:, bright] / mean[bright] - 1
        contrast -= contrast.mean(axis=1, keepdims=True)
        # A coarse phase deflects the whole beam, which is no parallax and would drown it.
        squares = abs2(places[:, None] - places).sum(axis=2)
        nearness = np.exp(-squares / (2 * (_COARSE * max(step, 1)) ** 2)).astype(np.float32)
        contrast -= nearness @ contrast / nearness.sum(axis=1, keepdims=True)
        self.shape, self.far = np.array(mean.shape), far
        grid = np.meshgrid(*map(np.fft.fftfreq, mean.shape), indexing="ij")
        self.aperture = float(np.quantile(np.hypot(*grid)[bright], 0.95)) + 1 / min(mean.shape)
        reach = min(_ALIASED / max(step, 1), self.aperture if far else 0.5)
        count = int(np.clip(_MOST_VALUES // mean.size, 200, 3 * len(places)))
        rng = fixed_rng()
        radius, angle = reach * np.sqrt(rng.uniform(0.01, 1, count)), rng.uniform(0, np.pi, count)
        self.waves = (radius * [np.cos(angle), np.sin(angle)]).T
        ridge = np.zeros((count, *mean.shape), np.complex64)
        phases = np.exp(-2j * np.pi * self.waves @ places.T).astype(np.complex64)
        ridge[:, bright] = phases @ contrast.astype(np.complex64)
        power = abs2(transform(ridge, (1, 2), inverse=far))
        self.power = power / (power.mean(axis=(1, 2), keepdims=True) + 1e-30)

    def scores(self, blurs: Array, matrix: Array) -> Array:
        from scipy.ndimage import map_coordinates

        slopes = np.add.outer(blurs, self.depths).reshape(-1, 1, 1) * (
            1 if self.far else self.shape
        )
        points = np.moveaxis(slopes * (self.waves @ matrix), -1, 0)
        index = np.broadcast_to(np.arange(len(self.waves)), points.shape[1:])
        power = map_coordinates(self.power, [index, *points], order=1, mode="grid-wrap")
        return power.reshape(len(blurs), -1).mean(axis=1)

    def best(self, turned: bool, blur: float | None = None) -> Geometry:
        """Find the defocus, unless it is given, and if `turned` also the rotation and mirroring."""
        widest = self.shape.min() / (2 * self.aperture)
        blurs = np.linspace(-widest, widest, 41) if blur is None else np.array([blur])
        # With a half turn, the opposite defocus gives the twin. A known one tells them apart.
        angles = _ANGLES if blur is None else np.r_[_ANGLES, _ANGLES + np.pi]
        choices = [(m, a) for m in _MIRRORS for a in angles] if turned else [(np.eye(2), 0.0)]
        table = np.array([self.scores(blurs, m @ turn(a)) for m, a in choices])
        row, column = np.unravel_index(table.argmax(), table.shape)
        (mirror, angle), fine = choices[row], np.linspace(-1, 1, 13)
        blurs = blurs[column] + fine * widest / 20 if blur is None else blurs
        matrices = [
            mirror @ turn(angle + a) for a in np.radians(3 * fine[:: 1 if turned else 99] * turned)
        ]
        table = np.array([self.scores(blurs, matrix) for matrix in matrices])
        row, column = np.unravel_index(table.argmax(), table.shape)
        return Geometry(float(blurs[column]), matrices[row], float(table.max()))


def curl_free(frames: Array, places: Array) -> Array:
    """Return the scan's matrix under which the beam's deflection is the gradient of a phase.

    This needs no defocus, as the parallax does. The frames are in FFT order.
    """
    from scipy.spatial import KDTree

    rows, columns = (np.fft.fftfreq(size) for size in frames.shape[1:])
    moments = np.column_stack([frames.sum(axis=2) @ rows, frames.sum(axis=1) @ columns])
    deflection = moments / (frames.sum(axis=(1, 2))[:, None] + TINY)
    near = KDTree(places).query(places, k=min(9, len(places)))[1]
    steps, changes = (v[near] - v[near].mean(axis=1, keepdims=True) for v in (places, deflection))
    gradients = np.linalg.pinv(steps) @ changes

    def curl(matrix: Array) -> float:
        turned = matrix.T @ gradients
        return float(np.sum((turned[:, 0, 1] - turned[:, 1, 0]) ** 2))

    angles = np.radians(np.arange(-90, 90))
    return min((mirror @ turn(angle) for mirror in _MIRRORS for angle in angles), key=curl)
