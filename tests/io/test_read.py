"""Binary formats, containers and folders."""

import zipfile
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import h5py
import imagecodecs
import lab
import numpy as np
import pytest
import scipy.io
import scipy.sparse
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image

from benchmarks.datasets import FOLDER
from phaseless import InputError, load, simulate
from phaseless.io.series import in_natural_order

A = simulate.matrix(7, 3, rng=0)
FRAMES = np.random.default_rng(0).integers(1 << 16, size=(12, 5, 6), dtype=np.uint16)
pytestmark = pytest.mark.usefixtures("in_scratch")


@pytest.mark.parametrize("file", lab.CONTAINERS)
def test_containers(file):
    arrays = {"A": A, "y": np.arange(7.0), "frames": FRAMES}
    lab.CONTAINERS[file](file, **arrays)
    for name, array in arrays.items():
        assert_array_equal(load(f"{file}:{name}"), array, strict=True)
    with pytest.raises(InputError, match=r"needs the name.*A \(7, 3\).*frames \(12, 5, 6\)"):
        load(file)
    with pytest.raises(InputError, match=r"has no array 'B'.*y \(7,\)"):
        load(f"{file}:B")
    lab.CONTAINERS[file](file, A=A)
    assert_array_equal(load(Path(file)), A)


@pytest.mark.parametrize("file", ["level5.mat", "packed.mat", "struct.mat", "level73.mat"])
def test_sparse_matlab(file):
    lab.CONTAINERS[file](file, A=scipy.sparse.csc_array(matrix := A * (A.real > 0)))
    assert_array_equal(load(file).toarray(), matrix)


@pytest.mark.skipif(
    not FOLDER.exists(), reason="the laboratory data are absent: set PHASELESS_DATA"
)
def test_files_that_matlab_wrote():
    def read(source):
        return load(FOLDER / "mat_files" / source)

    for level in ("v7", "v73"):
        assert_array_equal(
            read(f"{level}_complex.mat"), [1, -1, 1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j, 1j]
        )
    assert_array_equal(read("v73_array.mat:a2x2"), [[1, 3], [4, 2]])
    for name in ("complex", "empty", "eye", "logical", "random", "zeros"):
        first, *others = (read(f"{v}_sparse.mat:sparse_{name}") for v in ("v6", "v7", "v73"))
        for other in others:
            assert_array_equal(other.toarray(), first.toarray(), strict=True)
    assert_array_equal(read("v73_sparse.mat:sparse_eye").toarray(), np.eye(20))


@pytest.mark.parametrize("version", ["v7", "v7.3"])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_workspace_that_also_holds_objects(version):
    import matio
    import pandas as pd

    objects = {
        "label": np.array(["run 1"], np.dtypes.StringDType()),
        "log": pd.DataFrame({"t": [1.0, 2.0]}),
        "day": np.array(["2027-01-02"], "datetime64[ms]"),
    }
    arrays = {"A": A, "run": {"frames": FRAMES, "day": objects["day"]}}
    matio.save_to_mat("lab.mat", objects | arrays, version)
    assert_array_equal(load("lab.mat:A"), arrays["A"], strict=True)
    assert_array_equal(load("lab.mat:run/frames"), FRAMES, strict=True)
    with pytest.raises(InputError, match=r"one of: A \(7, 3\), run/frames \(12, 5, 6\)\.$"):
        load("lab.mat")


def test_octaves_text_format_names_the_remedy():
    Path("y.mat").write_text("# Created by Octave 9.2.0\n# name: y\n# type: matrix\n 1 2\n")
    with pytest.raises(InputError, match="save -v7"):
        load("y.mat")


@pytest.mark.parametrize("file", ["stack.npy", *lab.CONTAINERS])
def test_a_file_can_be_overwritten_once_it_is_loaded(file):
    def save(frames):
        np.save(file, frames) if file == "stack.npy" else lab.CONTAINERS[file](file, y=frames)

    save(FRAMES)
    loaded = load(file)
    save(FRAMES[::-1])
    assert_array_equal(loaded, FRAMES)
    assert_array_equal(load(file), FRAMES[::-1])


@pytest.mark.parametrize("source", lab.STACKS)
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_stacks(source, dtype):
    lab.STACKS[source](source, frames := FRAMES.astype(dtype))
    assert_array_equal(load(source), frames)


def test_patterns_lists_and_strays():
    lab.folder("run", FRAMES)
    Path("run/notes.txt").write_text("12 frames")
    Path("run/._frame1.png").write_text("left by macOS")
    assert_array_equal(load("run"), FRAMES, strict=True)
    assert_array_equal(load(sorted(Path("run").glob("f*"))), FRAMES)
    Image.fromarray(FRAMES[0]).save("run/dark.png")
    with pytest.raises(InputError, match=r"dark.png is not named like.*frame\*.png"):
        load("run")
    assert_array_equal(load("run/frame*.png"), FRAMES)
    Image.fromarray(FRAMES[0].astype(np.uint8)).save("run/frame12.png")
    with pytest.raises(InputError, match=r"frame12.png is \(5, 6\) of uint8"):
        load("run/frame*.png")


@given(st.sets(st.integers(-300, 300), min_size=2), st.sampled_from([1, 4]), st.randoms())
def test_natural_order_follows_signs_and_decimals(numbers, divisor, random):
    names = [Path(f"scan-7_z{n / divisor:g}um.tif") for n in sorted({*numbers, 0})]
    assert in_natural_order(random.sample(names, len(names))) == names
    names = [Path(f"2027-01-05-{n}.tif") for n in sorted({abs(n) for n in numbers})]
    assert in_natural_order(names[::-1]) == names


@pytest.mark.parametrize("write", [imagecodecs.imwrite, tifffile.imwrite])
def test_colour_is_never_mixed_by_guess(write):
    file = "p.png" if write is imagecodecs.imwrite else "p.tif"
    write(file, np.dstack([FRAMES[0]] * 3))
    assert_array_equal(load(file), FRAMES[0])
    write(file, np.dstack(FRAMES[:3]))
    assert_array_equal(load(f"{file}:green"), FRAMES[1])
    with pytest.raises(InputError, match=f"in colour. Write {file}:red"):
        load(file)


def test_links_count_once_and_missing_parts_are_named():
    lab.hdf5("part.h5", data=FRAMES)
    layout = h5py.VirtualLayout(FRAMES.shape, FRAMES.dtype)
    layout[:] = h5py.VirtualSource("part.h5", "data", FRAMES.shape)
    with h5py.File("all.h5", "w") as file:
        file.create_virtual_dataset("entry/frames", layout)
        file["link"], file["entry/up"] = h5py.SoftLink("/entry/frames"), h5py.SoftLink("/")
    assert_array_equal(load("all.h5"), FRAMES)
    assert_array_equal(load("all.h5:/link"), FRAMES)
    Path("part.h5").unlink()
    with pytest.raises(InputError, match=r"part.h5, which is missing"):
        load("all.h5")


def _saved():
    for file, save in lab.CONTAINERS.items():
        save(file, frames=FRAMES)
    for file, save in lab.STACKS.items():
        save(file, FRAMES)
    return [*lab.CONTAINERS, *(file for file in lab.STACKS if "." in file), "pngs/frame0.png"]


def test_a_file_that_is_cut_short_is_refused_or_whole():
    for file in _saved():
        whole, content = load(file), Path(file).read_bytes()
        for size in range(0, len(content), len(content) // 40):
            Path(file).write_bytes(content[:size])
            with suppress(InputError):
                assert_array_equal(load(file), whole, err_msg=f"{file} cut to {size} bytes")


def test_a_file_of_another_type_is_refused():
    for file in _saved():
        Path(file).write_text("1 2 3\n" * 200)
        with pytest.raises(InputError, match=f"Cannot read {file}"):
            load(file)
    np.save("y.npy", A)
    for file, cause in (("y.csv", "not text"), ("y.xlsx", "extension")):
        Path(file).write_bytes(Path("y.npy").read_bytes())
        with pytest.raises(InputError, match=cause):
            load(file)


def test_a_file_that_declares_too_much_is_refused():
    header = BytesIO()
    shape = {"descr": "<f8", "fortran_order": False, "shape": (10**7, 10**7)}
    np.lib.format.write_array_header_1_0(header, shape)
    with zipfile.ZipFile("big.npz", "w") as archive:
        archive.writestr("y.npy", header.getvalue())
    with h5py.File("big.h5", "w") as file:
        file.create_dataset("y", (10**7, 10**7), float, chunks=(8, 8))
    scipy.io.savemat("big.mat", {"y": np.ones((3, 5))})
    small, large = (np.array(sizes, "i4").tobytes() for sizes in ((3, 5), (10**7, 10**7)))
    Path("big.mat").write_bytes(Path("big.mat").read_bytes().replace(small, large, 1))
    tifffile.imwrite("big.tif", FRAMES[0], metadata=None)
    with tifffile.TiffFile("big.tif", mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            file.pages[0].tags[tag].overwrite(10**7)
    for file in ("big.npz", "big.h5", "big.mat", "big.tif"):
        with pytest.raises(InputError, match=r"declares an array of shape \(10000000, 10000000\)"):
            load(file)
    Path("big.npy").write_bytes(header.getvalue())
    with pytest.raises(InputError, match="cut short"):
        load("big.npy")


class _Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_nothing_is_unpickled():
    np.save("a.npy", np.array([_Trap()]))
    np.savez("a.npz", np.array([_Trap()]))
    for file in ("a.npy", "a.npz", "a.npz:arr_0"):
        with pytest.raises(InputError, match=r"Python objects|no array of numbers"):
            load(file)
    assert not Path("unpickled").exists()
