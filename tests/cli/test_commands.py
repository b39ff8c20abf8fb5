import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from PIL import Image
from problems import gaussian

from phaseless import relative_error
from phaseless.cli import main

A, x, y = gaussian(batch=(3,))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("A.npy", A)
    np.save("y.npy", y)


def run(line):
    return main(line.split())


def test_solve_writes_a_versioned_result():
    command = [sys.executable, "-m", "phaseless", "solve", "A.npy", "y.npy", "-o", "out.npz"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "") and "3 EXACT" in done.stdout
    with np.load("out.npz", allow_pickle=False) as saved:
        saved = dict(saved)
    assert saved["format_version"] == 1 and list(saved["status"]) == ["EXACT"] * 3
    assert relative_error(saved["x"], x, axis=0).max() < 1e-9


@pytest.mark.parametrize(
    "arguments",
    [
        "both.npz:A both.npz:y",
        "both.npz both.npz",
        "both.npz",
        "fortran.npy alone.npz",
        "sparse.npz y.npy",
        "A.npy roots.npy --amplitudes --method twf --init spectral --seed 3",
        "A.npy spoilt.npy --mask mask.npy --background 5 --noise poisson",
    ],
)
def test_ways_to_give_the_input(arguments):
    np.savez_compressed("both.npz", A=A, y=y)
    np.savez("alone.npz", y)
    np.save("fortran.npy", np.asfortranarray(A))
    scipy.sparse.save_npz("sparse.npz", scipy.sparse.csr_array(A))
    np.save("roots.npy", np.sqrt(y))
    np.save("mask.npy", mask := np.arange(400) > 50)
    np.save("spoilt.npy", np.where(mask[:, None], y + 5, 1))
    assert run(f"solve {arguments} -o out.npz") == 0
    assert relative_error(np.load("out.npz")["x"], x, axis=0).max() < 1e-9


def test_a_failed_solve_is_written_and_exits_1(capsys):
    assert run("solve A.npy y.npy -o out.npz --max-iter 2") == 1
    assert "NOT converged. Of 3 systems: 3 MAX_ITER" in capsys.readouterr().out
    assert not np.load("out.npz")["converged"].any()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.npy y.npy -o out.npz", "no file missing.npy"),
        ("y.npy A.npy -o out.npz", "y is complex"),
        ("A.npy twins.npz -o out.npz", "one of: first (400, 3), second (400, 3)"),
        ("A.npy both.npz:Y -o out.npz", "no array 'Y'"),
        ("A.npy y.npy:y -o out.npz", "without a name"),
        ("A.npy empty.npy -o out.npz", "Cannot read"),
        ("A.npy short.npy -o out.npz", "Cannot read"),
        ("A.npy short.npz -o out.npz", "Cannot read"),
        ("A.npy text.npy -o out.npz", "Cannot read"),
        ("A.npy objects.npy -o out.npz", "Cannot read"),
        ("A.npy objects.npz -o out.npz", "no array of numbers"),
        ("A.npy y.npy -o both.npz", "--force"),
        ("A.npy y.npy -o out.txt", "end in .npz"),
        ("A.npy y.npy -o nowhere/out.npz", "Create that folder"),
        ("A.npy y.npy -o out.npz --method best", "Unknown method"),
        ("A.npy y.npy -o out.npz --fast", "No such option"),
        ("A.npy y.npy", "--output"),
        ("A.npy y.npy --report both.npz", "end in .html"),
        ("A.npy y.npy -o out.npz --report nowhere/r.html", "Create that folder"),
        ("A.npy y.npy --json --hold-out 1.5", "share"),
        ("A.npy y.npy --json --hold-out 400", "0 to 399"),
        ("A.npy y.npy --json --phases deg", "not phases"),
        ("A.npy y.npy --json --scale watts", "Unknown scale"),
        ("A.npy y.npy --json --scale dB --amplitudes", "contradicts"),
        ("A.npy y.npy --json --set solve.tolerance=1", "Unknown key of [solve]"),
        ("A.npy y.npy --json --set tol", "SECTION.KEY=VALUE"),
        ("A.npy y.npy --json --dark A.npy", "complex"),
        ("A.npy y.npy --json --kind hologram", "Unknown kind"),
        ("A.npy --json", "Give A and Y"),
        ("A.npy y.npy --json --dark y.npy", "nowhere brighter than dark"),
        ("missing.toml", "Cannot read missing.toml"),
    ],
)
def test_bad_input_is_one_line_and_exit_2(arguments, cause, capsys):
    np.savez("both.npz", A=A, y=y)
    np.savez("twins.npz", first=y, second=y)
    np.save("objects.npy", np.array([{}]))
    np.savez("objects.npz", np.array([{}]))
    Path("empty.npy").touch()
    Path("text.npy").write_text("1 2 3\n")
    Path("short.npy").write_bytes(Path("y.npy").read_bytes()[:500])
    Path("short.npz").write_bytes(Path("both.npz").read_bytes()[:500])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert run(f"solve {arguments}") == 2
    error = capsys.readouterr().err
    assert cause in error and error.count("\n") == 1
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_help_survives_a_narrow_encoding(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    assert b"recover x" in subprocess.check_output([sys.executable, "-m", "phaseless", "--help"])


def test_force_replaces_the_output():
    Path("out.npz").write_text("old")
    assert run("solve A.npy y.npy -o out.npz --force") == 0
    assert relative_error(np.load("out.npz")["x"], x, axis=0).max() < 1e-9


def test_demo_recovers_a_picture_and_keeps_earlier_ones(capsys, rng):
    Image.fromarray(rng.integers(255, size=(31, 45, 4), dtype=np.uint8)).save("photo.png")
    for name in ("phaseless-demo.png", "phaseless-demo-2.png"):
        assert run("demo photo.png") == 0
        assert float(capsys.readouterr().out.split()[-1]) < 1e-5
        assert np.asarray(Image.open(name)).std() > 10
    assert run("demo A.npy") == 2
