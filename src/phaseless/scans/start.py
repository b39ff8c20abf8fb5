"""First guesses of a scan: the beam's centre, the probe, and the scan's rotation."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from phaseless.arrays import Array, abs2
from phaseless.instruments.optics import fft, is_in_fft_order
from phaseless.instruments.parallax import MOST_FRAMES, Geometry, Parallax, curl_free
from phaseless.instruments.ptychography import Ptychography, mean_frame

_OFF_CENTRE = 0.05  # of a frame: a beam that is nearer its middle is only a tilt of the probe
_FEWEST = 12  # frames, which make no picture of the object
_TURNED = 0.08  # in the entries of the scan's matrix: the positions' own steps make up for less


def centred(model: Ptychography, mean: Array) -> Ptychography:
    """Move zero frequency to where the light is, unless the user has said where it lies."""
    if model.is_near or not model.finds_beam:
        return model
    light = np.maximum(mean - np.median(mean), 0)
    if not model.missing:
        spectrum = (
            abs2(fft(model.parameters["probe"].copy())).reshape(-1, *model.window).sum(axis=0)
        )
        shifted = is_in_fft_order(light, model.beam) and not is_in_fft_order(spectrum, (0, 0))
        return model.replace(beam=np.zeros(2)) if shifted else model
    sizes = np.array(model.window)
    moments = [
        light.sum(axis=1 - i) @ np.exp(2j * np.pi * np.arange(n) / n) for i, n in enumerate(sizes)
    ]
    centre = np.angle(moments) / (2 * np.pi) * sizes
    for usual in (model.beam, np.zeros(2)):
        if (abs((centre - usual + sizes / 2) % sizes - sizes / 2) < _OFF_CENTRE * sizes).all():
            return model.replace(beam=usual)
    return (
        model.replace(beam=np.rint(centre) % sizes)
        if min(map(abs, moments)) > light.sum() / 4
        else model
    )


class Guesses:
    """Scans with a probe. The first has the stated axes; the others are made only if it fails."""

    def __init__(self, model: Ptychography, y: Array, used: Array) -> None:
        self.mean = mean_frame(y, used)
        self.model, self.y, self.used = centred(model, self.mean), y, used
        self.can_search = model.in_use.sum() >= _FEWEST and self.mean.max() > 0
        self.blur = (
            1.0
            if model.is_near
            else None
            if model.defocus is None
            else model.blur_of(model.defocus)
        )

    def first(self) -> Ptychography:
        if self.blur is None and self.model.missing and self.can_search:
            return self._guess(self._parallax.best(turned=False))
        return self._guess(Geometry(self.blur or 0, np.eye(2)))

    def others(self, turned: bool) -> Iterator[Ptychography]:
        if not self.can_search:
            return
        found = [self._parallax.best(True, self.blur)] if turned else []
        if turned and not self.model.is_near:
            found.append(Geometry(self.blur or 0, curl_free(*self._middle[::2])))
        for geometry in (g for g in found if abs(g.matrix - np.eye(2)).max() > _TURNED):
            yield self._guess(geometry)
            if (
                not self.model.missing or geometry.blur == self.blur != 0
            ):  # that tells the twins apart
                yield self._guess(geometry._replace(matrix=-geometry.matrix))
        if self.blur is None and self.model.missing:
            yield self._guess(Geometry(0, np.eye(2)))

    def _guess(self, geometry: Geometry) -> Ptychography:
        model = self.model
        if model.missing:
            model = model.with_probe_for(self.mean, geometry.blur)
        is_turned = (geometry.matrix != np.eye(2)).any()
        return model.replace(scan_map=model.scan_map @ geometry.matrix) if is_turned else model

    @cached_property
    def _middle(self) -> tuple[Array, Array, Array]:
        """The frames from the middle of the scan and their mean, in FFT order, and their places."""
        model, frames = self.model, np.flatnonzero(self.model.in_use)
        places = model.places[frames]
        nearest = np.hypot(*(places - np.median(places, axis=0)).T).argsort()[:MOST_FRAMES]
        pictures = np.where(self.used[frames[nearest]], self.y[frames[nearest]], self.mean)
        back = (0, 0) if model.is_near else -np.rint(model.beam).astype(int)
        pictures, mean = (
            np.roll(a / self.mean.max(), back, (-2, -1)) for a in (pictures, self.mean)
        )
        return pictures.astype(np.float32), mean, places[nearest]

    @cached_property
    def _parallax(self) -> Parallax:
        model = self.model
        depths = model.blur_of(model.depths - model.depths[0])
        return Parallax(*self._middle, model.step, not model.is_near, depths)
