"""One problem, saved in every way, gives one x; and that x is written in every format."""

import json
import subprocess
import sys
from pathlib import Path

import h5py
import lab
import numpy as np
import pytest
import scipy.io
import scipy.sparse
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import phaseless
from phaseless import relative_error, simulate
from phaseless.cli import main

PHASES = 2 * np.pi * np.random.default_rng(0).random((120, 10))
A = np.exp(1j * PHASES)
FRAMES = simulate.measure(A, 15 * simulate.signal((10, 2, 5), rng=1), gain=1, rng=2).astype("u2")
Y = FRAMES[:, 0, 0].astype(float)


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("A.npy", A)
    np.save("y.npy", Y)


def solved(line):
    assert main(["solve", *line.split(), "-o", "x.npy"]) == 0
    return np.load("x.npy")


def assert_same_x(line, y=Y, tolerance=1e-9):
    assert np.max(relative_error(solved(line), phaseless.solve(A, y).x, axis=0)) < tolerance


@pytest.mark.parametrize("file", lab.CONTAINERS)
def test_a_container_needs_no_names(file):
    lab.CONTAINERS[file](file, T=A, counts=Y, truth=np.ones(10), wavelength=np.array(5e-7))
    assert_same_x(file)


@pytest.mark.parametrize("file", ["level5.mat", "level73.mat"])
def test_sparse_matlab_with_the_frames_last(file):
    lab.CONTAINERS[file](file, A=scipy.sparse.csc_array(A), y=np.moveaxis(FRAMES, 0, -1))
    assert_same_x(f"{file}:A {file}", FRAMES, tolerance=1e-3)


@pytest.mark.parametrize("source", lab.STACKS)
def test_stacks_of_frames(source):
    lab.STACKS[source](source, FRAMES)
    assert_same_x(f"A.npy {source}", FRAMES)


def test_a_pattern_that_the_shell_has_expanded():
    lab.folder("run", FRAMES)
    assert_same_x(f"A.npy {' '.join(sorted(map(str, Path('run').iterdir())))}", FRAMES)


@pytest.mark.parametrize(
    "style",
    [
        {},
        {"delimiter": ";", "decimal": ",", "unit": "i", "top": "Run 4\n\n"},
        {"delimiter": "\t", "unit": "i"},
        {"delimiter": "  ", "top": "# phases\n"},
    ],
)
@pytest.mark.parametrize("as_row", [False, True])
def test_tables(style, as_row):
    lab.table("A.txt", A, **style)
    lab.table("y.csv", Y[None] if as_row else Y, **style)
    assert_same_x("A.txt y.csv")


def test_a_header_of_zero_is_dropped_where_only_that_fits():
    lab.table("y.csv", Y, top="0\n")
    assert_same_x("A.npy y.csv")


@pytest.mark.parametrize(
    ("saved_A", "saved_y", "flags"),
    [
        (A, Y[None], ""),
        (A, Y[:, None], ""),
        (A.reshape(120, 2, 5), Y, ""),
        (PHASES, Y, "--phases rad"),
        (np.degrees(PHASES), Y, "--phases deg"),
        (PHASES / np.pi * 128, Y, "--phases 256"),
        (A, np.sqrt(Y), "--scale amplitude"),
        (A, 10 * np.log10(Y), "--scale dB"),
        (A, Y + 100, "--dark 100"),
    ],
)
def test_conventions(saved_A, saved_y, flags):
    np.savez("lab.npz", A=saved_A, y=saved_y)
    assert_same_x(f"lab.npz:A lab.npz:y {flags}", tolerance=1e-6)


def test_a_transposed_batch():
    np.save("y.npy", (y := FRAMES[:, 0]).T)
    assert_same_x("A.npy y.npy", y)


def test_every_output():
    np.save("y.npy", FRAMES)
    result = phaseless.solve(A, FRAMES)
    outputs = [f"-ox.{suffix}" for suffix in ("npz", "mat", "h5", "tiff", "csv")]
    assert_array_equal(solved(f"A.npy y.npy {' '.join(outputs)}"), result.x)
    with np.load("x.npz") as npz, h5py.File("x.h5") as h5:
        mat = scipy.io.loadmat("x.mat")
        assert set(npz) == set(h5) == {name for name in mat if not name.startswith("__")}
        for saved in (npz, h5, mat):
            assert_array_equal(saved["x"], result.x)
        names = [npz["status"][1, 4], h5["status"].asstr()[1, 4], mat["status"][1, 4].item()]
        assert names == ["FITTED"] * 3
    assert_array_equal(phaseless.load("x.csv"), result.x.reshape(10, -1))
    assert_array_equal(np.loadtxt("x.csv", complex, delimiter=","), result.x.reshape(10, -1))
    amplitude, phase = tifffile.imread("x.tiff")
    assert_allclose(amplitude * np.exp(1j * phase), result.x, rtol=1e-6)


def test_a_failed_write_keeps_the_old_file(monkeypatch, capsys):
    def full_disk(file, arrays):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    Path("x.npz").write_text("old")
    monkeypatch.setitem(phaseless.io.write.WRITERS, ".npz", full_disk)
    assert main(["solve", "A.npy", "y.npy", "-o", "x.npz", "--force"]) == 2
    assert "No space left" in capsys.readouterr().err and Path("x.npz").read_text() == "old"
    assert len(list(Path().iterdir())) == 3


def test_a_file_that_appears_during_the_solve_is_kept(monkeypatch):
    def slow_solve(*arguments, **options):
        Path("x.npy").write_text("another run's")
        return phaseless.solve(*arguments, **options)

    monkeypatch.setattr("phaseless.cli.run.solve", slow_solve)
    assert main(["solve", "A.npy", "y.npy", "-o", "x.npy"]) == 0
    assert Path("x.npy").read_text() == "another run's" and np.load("x-2.npy").shape == (10,)


def test_json_is_all_that_is_printed(capsys):
    np.save("y.npy", np.column_stack([FRAMES[:, 0], np.zeros(120)]))
    assert main(["solve", "A.npy", "y.npy", "--json", "--hold-out", "0.2"]) == 0
    verdict = json.loads(capsys.readouterr().out)
    assert verdict["converged"] and verdict["counts"] == {"FITTED": 5, "NO_SIGNAL": 1}
    assert verdict["shape"] == [10, 6] and min(verdict["held_out"]["r"][:5]) > 0.99


def test_show_lists_and_prints(capsys):
    np.savez("lab.npz", A=A, y=[1.5, 2])
    assert main(["show", "lab.npz"]) == main(["show", "lab.npz:y"]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "lab.npz:A  (120, 10) complex128",
        "lab.npz:y  (2,) float64",
        "(2,) float64",
        "[1.5 2. ]",
    ]


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [
        ("--help", {"numpy", "rich"}),
        ("solve --help", {"numpy", "rich"}),
        ("solve A.npy y.npy -o x.npz", {"numba", "matplotlib", "h5py", "torch", "dask"}),
    ],
)
def test_a_command_loads_only_what_it_needs(line, unwanted):
    script = "import sys, phaseless.cli as c; assert c.main() == 0; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, *line.split()], text=True)
    assert not unwanted & set(modules.splitlines()[-1].split())
