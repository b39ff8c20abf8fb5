"""HDF5 as detectors write it, and with its data missing."""

from pathlib import Path

import h5py
import hdf5plugin
import lab
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from problems import gaussian

from phaseless import InputError, load, solve
from phaseless.cli import main

FRAMES = np.random.default_rng(0).integers(1, 1 << 16, size=(12, 5, 6), dtype=np.uint16)
pytestmark = pytest.mark.usefixtures("in_scratch")


def virtual(path, *pieces, shape=FRAMES.shape):
    """Each piece is its place in the whole, and its source."""
    layout = h5py.VirtualLayout(shape, FRAMES.dtype)
    for place, source in pieces:
        layout[place] = source
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("frames", layout)


def with_gaps(path, written):
    with pytest.warns(UserWarning, match="never written"):
        assert_array_equal(load(path), np.where(written, FRAMES, np.nan))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(1, 8), st.integers(1, 4), st.sampled_from([2, 5]))
def test_the_frames_of_a_scan_that_was_aborted_are_nan(count, depth, height):
    with h5py.File("y.h5", "w") as file:
        frames = file.create_dataset("y", FRAMES.shape, "u2", chunks=(depth, height, 6))
        frames[:count] = FRAMES[:count]
    written = (np.arange(12) < count)[:, None, None]
    with_gaps("y.h5", written)
    virtual("all.h5", (np.s_[:], h5py.VirtualSource("y.h5", "y", FRAMES.shape)))
    with_gaps("all.h5", written)


def test_the_gap_between_two_modules_is_nan():
    lab.hdf5("modules.h5", top=FRAMES[:, :2], bottom=FRAMES[:, 3:])
    top, bottom = (h5py.VirtualSource("modules.h5", key, (12, 2, 6)) for key in ("top", "bottom"))
    virtual("all.h5", (np.s_[:, :2], top), (np.s_[:, 3:], bottom))
    with_gaps("all.h5", (np.arange(5) != 2)[:, None])


def test_virtual_sets_within_one_file_and_without_an_end():
    with h5py.File("y.h5", "w") as file:
        part = file.create_dataset("part", data=FRAMES, maxshape=(None, 5, 6))
        layout = h5py.VirtualLayout(FRAMES.shape, "u2", maxshape=(None, 5, 6))
        layout[: h5py.h5s.UNLIMITED] = h5py.VirtualSource(part)[: h5py.h5s.UNLIMITED]
        file.create_virtual_dataset("frames", layout)
    assert_array_equal(load("y.h5:frames"), FRAMES, strict=True)


@pytest.mark.parametrize(
    ("saved", "cause"),
    [({"other": FRAMES}, "has no data"), ({"data": FRAMES[:9]}, "is too short")],
)
@pytest.mark.parametrize("place", [np.s_[...], np.s_[2:14]])
def test_a_virtual_set_whose_source_lacks_the_data(saved, cause, place):
    lab.hdf5("part.h5", **saved)
    source = h5py.VirtualSource("part.h5", "data", (12 if place is ... else 14, 5, 6))
    virtual("all.h5", (np.s_[:], source if place is ... else source[place]))
    with pytest.raises(InputError, match=cause):
        load("all.h5")


def test_raw_storage_that_is_cut_short():
    with h5py.File("y.h5", "w") as file:
        file.create_dataset("y", data=FRAMES, external="y.bin")
    assert_array_equal(load("y.h5"), FRAMES)
    Path("y.bin").write_bytes(FRAMES[:5].tobytes())
    with pytest.raises(InputError, match="cut short"):
        load("y.h5")


@pytest.mark.parametrize("link", [h5py.ExternalLink("gone.h5", "y"), h5py.SoftLink("/gone")])
def test_no_other_array_stands_in_for_a_broken_link(link, capsys):
    A, _, y = gaussian()
    np.save("A.npy", A)
    lab.hdf5("y.h5", **{"run/y": link, "reference/y": y})
    for source in ("y.h5", "y.h5:y", "y.h5:run/y", "y.h5:run/y/data"):
        with pytest.raises(InputError, match=r"is a link to .*gone.*, which is missing"):
            load(source)
    assert main(["solve", "A.npy", "y.h5", "--json"]) == 2 and "missing" in capsys.readouterr().err
    assert_array_equal(load("y.h5:reference/y"), y)


def test_solve_refuses_a_data_set_that_was_not_all_written():
    A, _, y = gaussian()
    with h5py.File("y.h5", "w") as file:
        file.create_dataset("y", y.shape, float, chunks=(100,))[:300] = y[:300]
        with pytest.raises(InputError, match="never written"):
            solve(A, file["y"])


def test_an_eiger_master_file_over_bitshuffle():
    links = {}
    for number, piece in enumerate(np.split(FRAMES, [5, 10]), 1):
        with h5py.File(name := f"s_data_{number:06}.h5", "w") as file:
            file.create_dataset("entry/data/data", data=piece, **hdf5plugin.Bitshuffle(cname="lz4"))
        links[f"entry/data/data_{number:06}"] = h5py.ExternalLink(name, "entry/data/data")
    lab.hdf5("s_master.h5", **links, **{"entry/instrument/detector/flatfield": np.ones((5, 6))})
    for source in ("s_master.h5", "s_master.h5:entry/data", "s_data_*.h5"):
        assert_array_equal(load(source), FRAMES, strict=True)
    assert_array_equal(load("s_master.h5:data_000002"), FRAMES[5:10])
    Path("s_data_000002.h5").unlink()
    with pytest.raises(InputError, match=r"s_data_000002.h5.*missing"):
        load("s_master.h5")


def test_numbered_pieces_are_joined_in_order_and_none_may_be_missing():
    pieces = {f"chunks/{k}/data": FRAMES[k : k + 1] for k in range(12)}
    lab.hdf5("scan.ptyd", **pieces)
    assert_array_equal(load("scan.ptyd"), FRAMES)
    del pieces["chunks/7/data"]
    lab.hdf5("scan.ptyd", **pieces)
    with pytest.raises(InputError, match="piece number 7 is missing"):
        load("scan.ptyd")


@pytest.mark.parametrize("name", ["y", "y.emd", "y.dat", "y.mat", "y.raw"])
def test_any_extension(name):
    with h5py.File(name, "w", userblock_size=1024 * (name in ("y", "y.dat"))) as file:
        file["y"] = FRAMES
    assert_array_equal(load(name), FRAMES)


def test_groups_without_end_are_refused_but_a_whole_path_is_read():
    with h5py.File("deep.h5", "w") as deep, h5py.File("wide.h5", "w") as wide:
        deep["y"], group = FRAMES, deep
        for _ in range(1500):
            group = group.create_group("g")
        wide["0/y"] = FRAMES
        for level in range(1, 40):  # each level doubles the number of paths
            wide[f"{level}/a"] = wide[f"{level}/b"] = wide[f"{level - 1}"]
    for file, path in (("deep.h5", "y"), ("wide.h5", "0/y")):
        with pytest.raises(InputError, match="with a whole path"):
            load(file)
        assert_array_equal(load(f"{file}:{path}"), FRAMES)
