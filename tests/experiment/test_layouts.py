"""Scans in the files of other programs, simulated here by plain FFTs."""

import h5py
import lab
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from phaseless import InputError, relative_error, simulate, solve, validate
from phaseless.cli import main
from phaseless.experiment.assembly import Experiment
from phaseless.operators import FourierPtychography, Ptychography

SHAPE, WAVELENGTH, DISTANCE, PITCH = np.array([32, 40]), 1e-10, 2.0, 75e-6
PIXEL = WAVELENGTH * DISTANCE / (PITCH * SHAPE)
PLACES = 5 * np.indices((8, 8)).reshape(2, -1).T + np.random.default_rng(0).integers(
    3, size=(64, 2)
)
RADIUS = np.hypot(*(np.indices(SHAPE) - SHAPE[:, None, None] // 2))
PROBE = np.exp(-((RADIUS / 8) ** 4) + 0.02j * RADIUS**2)
PICTURE = simulate.photograph(tuple(PLACES.max(axis=0) + SHAPE))
X = (0.5 + PICTURE) * np.exp(1j * PICTURE)
DETECTOR = "entry_1/instrument_1/detector_1/"
pytestmark = pytest.mark.usefixtures("in_scratch")


def diffraction(beam=SHAPE // 2):
    """With zero frequency at any (row, column) of the camera."""
    rows, columns = (
        np.exp(-2j * np.pi * np.outer(np.arange(n) - at, np.arange(n)) / n)
        for n, at in zip(SHAPE, beam, strict=True)
    )
    waves = [PROBE * X[top : top + 32, left : left + 40] for top, left in PLACES]
    return abs(rows @ waves @ columns.T) ** 2 / SHAPE.prod()


def assert_explains(file, data=None, **instrument):
    found = Experiment.of(
        {"instrument": {"probe": PROBE} | instrument, "data": {"y": file} | (data or {})}
    )
    used = found.options.get("mask", True)
    assert found.A.pixel_size == pytest.approx(PIXEL[1], rel=1e-6)
    assert relative_error(used * found.A.intensity(X), used * found.y) < 1e-5
    return found


def cxi(path="scan.cxi", directions=((0, -1), (-1, 0), (0, 0)), **changes):
    directions = np.array(directions)
    arrays = {
        "data": diffraction(),
        "distance": DISTANCE,
        "basis_vectors": PITCH * directions.T,
        "/entry_1/data_1/data": h5py.SoftLink(f"/{DETECTOR}data"),
        "/entry_1/instrument_1/source_1/energy": 1.98644586e-25 / WAVELENGTH,
        "/entry_1/sample_1/geometry_1/translation": -(PLACES * PIXEL) @ directions.T,
    }
    named = {k if k[0] == "/" else DETECTOR + k: v for k, v in (arrays | changes).items()}
    lab.hdf5(path, **{name: value for name, value in named.items() if value is not None})
    return path


def test_a_cxi_scan_needs_nothing_else(rng):
    flags = np.where(rng.random(SHAPE) < 0.02, 0x4, 0x1000)
    cxi(data=np.where(flags == 0x4, 1e4, diffraction()), mask=flags.astype("u4"))
    assert_array_equal(assert_explains("scan.cxi").options["mask"][5], flags != 0x4)
    assert main(["solve", "scan.cxi", "-o", "out.npz", "--tol", "1e-3"]) == 0
    assert np.load("out.npz")["residual"] < 0.01


@pytest.mark.parametrize(
    "changes",
    [
        {"path": "scan.h5"},
        {"directions": ((1, 0), (0, -1), (0, 0))},
        {"basis_vectors": PITCH * np.array([[0, -1], [-1, 0], [0, 0]])},
        {"basis_vectors": np.tile(PITCH * np.array([[0, -1, 0], [-1, 0, 0]]), (64, 1, 1))},
        {"basis_vectors": None, "x_pixel_size": [PITCH]},
        {"data_white": diffraction()[0]},
        {"data": diffraction() + RADIUS, "dark": RADIUS},
        {"data": diffraction() + RADIUS, "data_dark": RADIUS},
        {"data": diffraction().reshape(8, 8, 32, 40)},
        {"distance": np.full(64, DISTANCE)},
        {"distance": None, "corner_position": [0, 0, DISTANCE]},
        {"distance": None, "corner_position": [20 * PITCH, 16 * PITCH, DISTANCE]},
    ],
)
def test_ways_to_write_one_cxi_scan(changes):
    assert_explains(cxi(**changes))


@pytest.mark.parametrize("beam", [(16, 20), (19, 17), (13.3, 22.75)])
def test_corner_position_places_the_beam(beam):
    corner = [(beam[1] + 0.5) * PITCH, (beam[0] + 0.5) * PITCH, DISTANCE]
    cxi(data=diffraction(beam), corner_position=np.tile(corner, (64, 1)))
    assert_explains("scan.cxi")
    found = Experiment.of({"data": {"y": "scan.cxi", "crop": 16, "bin": 2}})
    # The beam stays with the light, through the crop and the binning.
    first = np.floor(np.add(beam, 0.5)) - 8
    assert_allclose(first + 2 * found.A.beam + 0.5, beam)


@pytest.mark.parametrize("unit", ["millimeters", b"mm", np.array([b"millimetre"]), ["mm"]])
def test_units_as_programs_spell_them(unit):
    with h5py.File(cxi(distance=1e3 * DISTANCE), "r+") as file:
        file[DETECTOR + "distance"].attrs["units"] = unit
        file[DETECTOR + "basis_vectors"].attrs["units"] = "meters"
        file["entry_1/instrument_1/source_1/energy"].attrs["units"] = np.array([b"joule"])
    assert_explains("scan.cxi")


def test_the_energy_of_a_cxi_scan_may_be_an_electrons():
    source = "/entry_1/instrument_1/source_1/"
    changes = {source + "energy": 200e3 * 1.602176634e-19, "distance": DISTANCE * 100 / 2.507934}
    with pytest.raises(InputError, match="photons or of electrons"):
        assert_explains(cxi(**changes))
    assert_explains("scan.cxi", voltage="200 kV")
    assert_explains(cxi(**changes, **{source + "probe": "electron"}))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"distance": None}, "needs camera_distance"),
        ({"distance": np.linspace(1, 2, 64)}, "distance of scan.cxi changes"),
        ({"corner_position": [-1, 0, 2]}, "outside frames"),
        ({"mask": h5py.ExternalLink("gone.h5", "mask")}, "gone.h5:mask, which is missing"),
        ({"/entry_1/data_1/data": h5py.SoftLink("/gone")}, "/gone, which is missing"),
    ],
)
def test_a_cxi_scan_that_cannot_be_used(changes, cause):
    with pytest.raises(InputError, match=cause):
        assert_explains(cxi(**changes))


def test_ptypys_file():
    weights, y = RADIUS < 19, diffraction((15, 21))
    meta = {"energy": 1.23984198e-9 / WAVELENGTH, "distance": DISTANCE, "psize": [PITCH] * 2}
    meta |= {"center": [15, 21], "propagation": "farfield", "weight2d": 1.0 * weights}
    arrays = {f"meta/{key}": value for key, value in meta.items()}
    for k, part in enumerate(np.array_split(np.arange(64), 11)):
        chunk = {"data": y[part] * weights, "positions": PLACES[part] * PIXEL, "weights": []}
        arrays |= {f"chunks/{k}/{key}": value for key, value in chunk.items()}
    lab.hdf5("scan.ptyd", **arrays)
    assert_explains("scan.ptyd")


@pytest.mark.parametrize("code", range(8))
def test_ptylabs_scan_in_every_orientation(code):
    def as_saved(pictures):
        """The inverse of what PtyLab does on reading."""
        flipped = pictures[..., :: -1 if code & 2 else 1, :: -1 if code & 1 else 1]
        return flipped.swapaxes(-2, -1) if code & 4 else flipped

    optics = {"wavelength": [[WAVELENGTH]], "dxd": PITCH, "zo": DISTANCE, "orientation": code}
    lab.hdf5("scan.hdf5", ptychogram=as_saved(diffraction()), encoder=PLACES * PIXEL, **optics)
    found = Experiment.of({"instrument": {"probe": as_saved(PROBE)}, "data": {"y": "scan.hdf5"}})
    assert relative_error(found.A.intensity(as_saved(X)), found.y) < 1e-9


def test_ptylabs_microscope():
    board = 4e-3 * (np.indices((3, 3)).reshape(2, -1).T - 1)
    A = FourierPtychography(
        (12, 12), FourierPtychography.led_illumination((3, 3), 4, 80), 5e-7, 1.6e-6, 0.1
    )
    x = np.exp(1j * simulate.photograph(A.input_shape))
    optics = {"wavelength": 5e-7, "dxd": 6.4e-6, "magnification": 4, "zled": 0.08, "NA": 0.1}
    lab.hdf5("leds.hdf5", ptychogram=A.intensity(x), encoder=board, **optics)
    found = Experiment.of({"data": {"y": "leds.hdf5"}})
    assert relative_error(found.A.intensity(x), found.y) < 1e-9


def test_an_eigers_mask_is_used():
    bad = np.where(RADIUS > 19, 4, 0).astype("u4")
    lab.hdf5("s_data_000001.h5", **{"entry/data/data": diffraction() + bad})
    arrays = {
        "entry/data/data_000001": h5py.ExternalLink("s_data_000001.h5", "entry/data/data"),
        "entry/instrument/detector/detectorSpecific/pixel_mask": bad,
    }
    lab.hdf5("s_master.h5", **arrays)
    optics = {"wavelength": "1 Å", "camera_pixel": "75 um", "camera_distance": "2 m"}
    assert_explains("s_master.h5", kind="ptychography", positions=PLACES * PIXEL, **optics)


def test_frames_along_two_axes_of_a_scan_from_python():
    A, y = Ptychography((32, 40), PLACES, probe=PROBE), diffraction().reshape(8, 8, 32, 40)
    mask = np.arange(64).reshape(8, 8, 1, 1) != 27
    result = solve(A, np.where(mask, y, 1), mask=mask, tol=1e-6)
    assert result.x.shape == X.shape and result.error(X) < 1e-3
    assert_allclose(result.predicted, y, atol=1e-3 * y.max())
    assert_array_equal(result.used.all(axis=(2, 3)), mask[..., 0, 0])
    assert validate(A, y, hold_out=[27], by="frame", tol=1e-3).r > 0.999
