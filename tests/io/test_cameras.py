"""Frames in the formats of cameras, detectors and telescopes."""

import struct
import sys
from contextlib import suppress
from pathlib import Path

import lab
import numpy as np
import pytest
import tifffile
from astropy.io import fits
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from phaseless import InputError, load
from phaseless.cli import main
from phaseless.io.series import in_natural_order

FRAMES = np.random.default_rng(0).integers(1, 1 << 16, size=(4, 5, 6), dtype=np.uint16)
pytestmark = pytest.mark.usefixtures("in_scratch")


@pytest.mark.parametrize("most", [15, 255, 1023, 4095, 65535])
def test_a_pgm_keeps_its_counts(most):
    counts = (FRAMES % most).astype("u1" if most < 256 else "u2")
    header = f"\n# made by a camera\n6 5\n{most}\n".encode()
    binary = [
        b"P5" + header + frame.astype(frame.dtype.newbyteorder(">")).tobytes() for frame in counts
    ]
    plain = b"P2" + header + " ".join(map(str, counts[0].flat)).encode()
    for content, wanted in ((binary[0], counts[0]), (b"".join(binary), counts), (plain, counts[0])):
        Path("y.pgm").write_bytes(content)
        assert_array_equal(load("y.pgm"), wanted, strict=True)


def test_linked_ome_files_count_once():
    places = "".join(
        f'<TiffData FirstZ="{k}" IFD="0" PlaneCount="1"><UUID FileName="z{k}.ome.tif">urn:uuid:{k}'
        "</UUID></TiffData>"
        for k in range(4)
    )
    Path("run").mkdir()
    for k, frame in enumerate(FRAMES):
        xml = (
            '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
            f'UUID="urn:uuid:{k}"><Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYZCT" '
            f'Type="uint16" SizeX="6" SizeY="5" SizeZ="4" SizeC="1" SizeT="1">{places}</Pixels>'
            "</Image></OME>"
        )
        tifffile.imwrite(f"run/z{k}.ome.tif", frame, description=xml, metadata=None)
    for source in ("run", "run/*.tif", "run/z2.ome.tif"):
        assert_array_equal(load(source), FRAMES)
    Path("run/z3.ome.tif").unlink()
    with pytest.raises(InputError, match="Cannot read"):
        load("run/z0.ome.tif")


def test_planes_of_colour_are_not_taken_for_frames():
    tifffile.imwrite("p.tif", FRAMES[:3], photometric="rgb", planarconfig="separate")
    with pytest.raises(InputError, match=r"in colour.*p.tif:frames"):
        load("p.tif")
    assert_array_equal(load("p.tif:green"), FRAMES[1])
    assert_array_equal(load("p.tif:frames"), FRAMES[:3])
    tifffile.imwrite("p.tif", FRAMES[[0, 0, 0]], photometric="rgb", planarconfig="separate")
    assert_array_equal(load("p.tif"), FRAMES[0])


@pytest.mark.parametrize(
    ("at", "spoilt"), [(2, struct.pack("<H", 99)), (8, struct.pack("<I", 10**8))]
)
def test_a_private_tag_is_no_damage(at, spoilt):
    tifffile.imwrite("p.tif", FRAMES[0], extratags=[(65000, "s", 0, "a maker's note", True)])
    with tifffile.TiffFile("p.tif") as file:
        place = file.pages[0].tags[65000].offset + at
    with open("p.tif", "r+b") as file:
        file.seek(place)
        file.write(spoilt)
    assert_array_equal(load("p.tif"), FRAMES[0])


@given(st.sets(st.integers(-300, -1), min_size=2), st.sampled_from(["z_", "z=", "z ", "", "z-"]))
def test_distances_that_are_all_negative(numbers, word):
    for folder in ("", "run-1/"):
        names = [Path(f"{folder}{word}{n}um.tif") for n in sorted(numbers)]
        assert in_natural_order(names[::-1]) == names


def test_a_hyphen_that_may_be_a_minus_is_pointed_out():
    names = [Path("z-10um.tif"), Path("z-50um.tif")]
    with pytest.warns(UserWarning, match="from z-10um.tif to z-50um.tif"):
        assert in_natural_order(names[::-1]) == names


@pytest.mark.parametrize("name", ["y.raw", "y.dat", "y"])
def test_raw_binary(name, capsys):
    FRAMES.astype(">u2").tofile(name)
    assert_array_equal(load(name, shape=(5, 6), dtype=">u2"), FRAMES)
    assert main(["show", name, "--shape", "5x6", "--dtype", ">u2"]) == 0
    assert capsys.readouterr().out.startswith("(4, 5, 6)")
    refusals = {
        "shape.*dtype": {},
        "16 bytes more": {"shape": (7, 8), "dtype": "u2"},
        "needs both": {"shape": (5, 6)},
        "dtype is 'O'": {"shape": (5, 6), "dtype": "O"},
        "positive integers": {"shape": (5, 0), "dtype": "u2"},
    }
    for cause, stated in refusals.items():
        with pytest.raises(InputError, match=cause):
            load(name, **stated)
    np.save("y.npy", FRAMES)
    with pytest.raises(InputError, match="states its own shape"):
        load("y.npy", shape=2, dtype="u2")


def test_fits_with_extensions_scaling_and_blanks():
    scaled = fits.ImageHDU(FRAMES[0] / 4, name="DARK")
    scaled.scale("int32", bscale=0.25, bzero=100)
    blank = fits.ImageHDU(FRAMES[1], name="FLAT")
    blank.header["BLANK"] = int(FRAMES[1, 2, 3]) - 32768
    fits.HDUList([fits.PrimaryHDU(), fits.ImageHDU(FRAMES, name="SCI"), scaled, blank]).writeto(
        "y.fits"
    )
    assert_array_equal(load("y.fits:SCI"), FRAMES, strict=True)
    assert_array_equal(load("y.fits:DARK"), FRAMES[0] / 4)
    assert np.argwhere(np.isnan(load("y.fits:FLAT"))).tolist() == [[2, 3]]


@pytest.mark.parametrize("name", lab.DETECTORS)
def test_detectors_formats_are_read_whole_or_refused(name):
    frames = FRAMES[0] if name.endswith(("cbf", "dm3")) else FRAMES
    lab.DETECTORS[name](name, frames)
    assert_array_equal(load(name), frames)
    content = Path(name).read_bytes()
    # Between two frames, an EDF file ends as a shorter one would.
    for size in {*range(1, len(content), len(content) // 40 | 1), *range(len(content))[-250::7]}:
        Path(name).write_bytes(content[:size])
        with suppress(InputError):
            found = load(name)
            assert name == "y.edf" or found.shape == frames.shape, size
            assert_array_equal(found.ravel(), frames.ravel()[: found.size], f"cut to {size}")


@pytest.mark.parametrize(("name", "extra"), [("y.fits", "fits"), ("y.edf", "detectors")])
def test_a_missing_extra_is_named(name, extra, monkeypatch):
    lab.DETECTORS[name](name, FRAMES)
    for module in ("astropy.io.fits", "fabio.edfimage"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"phaseless\[{extra}\]"):
        load(name)
