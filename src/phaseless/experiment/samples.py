"""For `phaseless init`: an experiment file of each kind, and data simulated through that file."""

import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.resources import files
from io import BytesIO
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from phaseless import simulate
from phaseless.arrays import Array, Shape, abs2, gaussian
from phaseless.experiment import settings
from phaseless.experiment.assembly import build, geometry
from phaseless.experiment.instruments import KINDS
from phaseless.operators import Operator, as_operator

_TEMPLATES = files(__package__) / "templates"
Random = np.random.Generator


def _specimen(A: Operator, rng: Random) -> Array:
    picture = simulate.photograph((A.input_shape[0], A.input_shape[1]))
    return (0.3 + picture) * np.exp(1j * picture[:, ::-1])


def _noise(A: Operator, rng: Random) -> Array:
    return gaussian(rng, A.input_shape, complex)


@dataclass(frozen=True)
class Sample:
    frame: Shape = ()
    inputs: Callable[[Random], dict[str, Any]] = field(default=lambda rng: {})
    """The files that the instrument's description names."""
    truth: Callable[[Operator, Random], Array] = _specimen
    brightest: int = 50_000
    """In counts."""


def _radius(size: int) -> Array:
    return np.hypot(*np.indices((size, size)) - size // 2)


def _raster(rng: Random, count: int, step: float) -> Array:
    return step * (np.indices((count, count)).reshape(2, -1).T + 0.6 * rng.random((count**2, 2)))


def _cell(A: Any, rng: Random) -> Array:
    x = np.ones(A.input_shape, complex)
    A.crop(x)[12:-12, 12:-12] = np.exp((0.3 + 1j) * simulate.photograph((72, 72)) - 0.15)
    return x


def _aberration(A: Any, rng: Random) -> Array:
    rows, columns = (2 * np.indices(A.input_shape) + 1) / A.input_shape[0] - 1
    coma = (3 * (rows**2 + columns**2) - 2) * rows
    return (A.transmission(len(rows)) > 0) * np.exp(1j * (rows * columns + 0.4 * coma))


def _speckle(rng: Random) -> Array:
    wave = np.fft.ifft2(np.fft.ifftshift(gaussian(rng, (48, 48), complex) * (_radius(48) < 10)))
    return 1 + 0.7 * wave / wave.std()


def _triangle(size: int = 32) -> Array:
    rows, columns = np.indices((size, size))
    return (rows + columns < size).astype(np.uint8)


def _grain(A: Any, rng: Random) -> Array:
    """Return a cuboctahedron of 440 nm with one broad facet, and a bent lattice."""
    middle = np.array(A.input_shape)[:, None, None, None] / 2
    x, y, z = r = np.tensordot(A.voxel, np.indices(A.input_shape) - middle, 1) / 220
    depth = np.min([1 - abs(r).max(axis=0), (2 - abs(r).sum(axis=0)) / 1.7, 0.6 + y - x / 2], 0)
    return np.clip(0.5 + 3 * depth, 0, 1) * np.exp(1j * (x * z + y**2))


def _chirp(A: Operator, rng: Random) -> Array:
    time = np.linspace(-1, 1, A.input_shape[0])
    return np.exp(-2 * time**2 + 60j * time**2) + 0.2 * _noise(A, rng)


def _apertures(rng: Random) -> dict[str, Array]:
    grid = np.linspace(-200, 200, 12)
    positions = np.stack(np.meshgrid(grid, grid, 0), axis=-1).reshape(-1, 3)
    return _fields(rng, (len(positions),)) | {"positions": positions}


def _fields(rng: Random, shape: Shape) -> dict[str, Array]:
    return {name: gaussian(rng, (24, 4, *shape), complex) for name in ("transmit", "receive")}


def _scatterers(A: Operator, rng: Random) -> Array:
    return _noise(A, rng) * np.where(rng.random(A.input_shape) < 0.2, 1, 0.05)


SAMPLES = {
    "matrix": Sample(
        inputs=lambda rng: {"phases.csv": rng.integers(360, size=(400, 40))},
        truth=lambda A, rng: gaussian(rng, (40, 6), complex),
    ),
    "coded-diffraction": Sample(
        inputs=lambda rng: {"masks.npy": 2 * np.pi * rng.random((8, 64, 64))}
    ),
    "convolution": Sample(inputs=lambda rng: {"kernels.npy": gaussian(rng, (8, 48, 48), complex)}),
    "multiplane": Sample((96, 96), truth=_cell),
    "point-spread": Sample((64, 64), truth=_aberration),
    "fourier-ptychography": Sample((48, 48)),
    "ptychography": Sample(
        (48, 48), lambda rng: {"positions.csv": _raster(rng, 12, 0.6)}, brightest=10**7
    ),
    "near-field-ptychography": Sample(
        (48, 48), lambda rng: {"positions.csv": _raster(rng, 7, 1.6), "probe.npy": _speckle(rng)}
    ),
    "4d-stem": Sample((48, 48), brightest=10**5),
    "oversampled-fourier": Sample(
        (80, 80),
        lambda rng: {"support.png": 255 * _triangle()},
        lambda A, rng: _triangle() * (0.2 + simulate.photograph((32, 32))),
    ),
    "bragg": Sample((28, 32, 32), truth=_grain),
    "short-time-fourier": Sample(truth=_chirp),
    "metasurface": Sample(inputs=lambda rng: {"aperture.npz": _apertures(rng)}, truth=_scatterers),
    "metasurface-fields": Sample(
        inputs=lambda rng: {"fields.npz": _fields(rng, (7, 7))}, truth=_scatterers
    ),
}


def template(kind: str) -> str:
    shared = tomllib.loads((_TEMPLATES / "_shared.toml").read_text("utf-8"))
    return Template((_TEMPLATES / f"{kind}.toml").read_text("utf-8")).substitute(shared)


def summary(kind: str) -> str:
    return template(kind).splitlines()[0].removeprefix("# ")


def sample_files(kind: str) -> dict[str, bytes]:
    """The content of each file, by its path from the experiment's folder."""
    sample, rng = SAMPLES[kind], np.random.default_rng(0)
    contents = {name: _encoded(name, value) for name, value in sample.inputs(rng).items()}
    contents["experiment.toml"] = template(kind).encode()
    with TemporaryDirectory() as folder:
        for name, content in contents.items():
            Path(folder, name).write_bytes(content)
        described = settings.read(Path(folder, "experiment.toml"))
        del described["instrument"]["kind"]
        values = geometry(KINDS[kind], described["instrument"])
        values = {
            k: np.array(v) if isinstance(v, np.ndarray) else v for k, v in values.items()
        }  # unmapped
    A: Any = as_operator(build(KINDS[kind], values, sample.frame))
    if kind == "4d-stem":
        A = A.with_probe_for(_radius(sample.frame[0]) < 10, blur=-50)
    elif A.missing:
        radius = _radius(sample.frame[0])
        A = A.replace(probe=np.exp(-((radius / 11) ** 4) + 0.01j * radius**2))
    x = sample.truth(A, rng)
    x = x * np.sqrt(sample.brightest / abs2(A @ x).max())
    y = simulate.measure(A, x, gain=1, rng=rng).astype(np.min_scalar_type(sample.brightest))
    name = described["data"]["y"]
    frames = (
        {f"{name}{i}.png": frame for i, frame in enumerate(y)} if name[-1] == "/" else {name: y}
    )
    return contents | {
        name: _encoded(name, array) for name, array in (frames | {"truth.npy": x}).items()
    }


def _encoded(name: str, value: Any) -> bytes:
    from PIL import Image
    from tifffile import imwrite

    writers: dict[str, Callable[[BytesIO], object]] = {
        ".npy": lambda file: np.save(file, value),
        ".npz": lambda file: np.savez(file, **value),
        ".csv": lambda file: np.savetxt(file, value, "%.8g", ","),
        ".tif": lambda file: imwrite(file, value, photometric="minisblack"),
        ".png": lambda file: Image.fromarray(value).save(file, "png"),
    }
    writers[Path(name).suffix](file := BytesIO())
    return file.getvalue()
