"""Outputs replace no input, and checkpoints answer for no other problem."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

import h5py
import lab
import numpy as np
import pytest
from PIL import Image
from problems import assert_recovers, gaussian

from phaseless import InputError, Noise, methods, priors, simulate, solve
from phaseless.cli import main
from phaseless.io import streaming

A, x, y = gaussian(batch=(3,))
pytestmark = pytest.mark.usefixtures("in_scratch")
on_posix = pytest.mark.skipif(os.name != "posix", reason="needs resource limits")


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "line",
    [
        "solve lab.npz -o lab.npz",
        "solve lab.npz:A y.npy -o ./run/../lab.npz",
        "solve lab.npz -o link.npz",
        "solve lab.npz:A y.npy --mask mask.npy -o mask.npy",
        "solve lab.npz --init x.npy -o x.npy",
        "solve lab.npz:A master.h5 -o y.h5",
        "solve lab.npz:A virtual.h5 -o y.h5",
        "solve lab.npz:A run -o run/y.npy",
        "solve lab.toml -o y.npy",
        "demo photo.png -o photo.png",
        "compare lab.npz:A lab.npz:y --truth photo.png -o photo.png",
    ],
)
def test_an_output_never_replaces_an_input(line, capsys):
    Path("run").mkdir()
    np.savez("lab.npz", A=A, y=y)
    os.link("lab.npz", "link.npz")
    for name, array in {"y": y, "run/y": y.reshape(400, 1, 3), "x": x, "mask": y > 0}.items():
        np.save(name, array)
    lab.hdf5("y.h5", y=y)
    lab.hdf5("master.h5", y=h5py.ExternalLink("y.h5", "y"))
    layout = h5py.VirtualLayout(y.shape, float)
    layout[:] = h5py.VirtualSource("y.h5", "y", y.shape)
    with h5py.File("virtual.h5", "w") as file:
        file.create_virtual_dataset("y", layout)
    Path("lab.toml").write_text('[instrument]\nA = "lab.npz:A"\n[data]\ny = "y.npy"')
    Image.fromarray(np.eye(8, dtype="u1")).save("photo.png")
    before = everything()
    assert main([*line.split(), "--force"]) == 2
    assert "is an input" in capsys.readouterr().err and everything() == before


def test_out_keeps_a_file_that_appears_during_the_solve():
    def other_run(snapshot):
        Path("x.npy").write_text("another run's")

    with pytest.warns(UserWarning, match="x is in x-2.npy"):
        result = assert_recovers(A, y, x, out="x.npy", callback=other_run)
    assert Path("x.npy").read_text() == "another run's"
    assert np.array_equal(np.load("x-2.npy"), result.x) and len(everything()) == 2


@on_posix
@pytest.mark.parametrize("option", ["--out x.npy", "-o x.npy", "-o x.h5", "-o x.mat", "-o x.tif"])
def test_a_limit_on_the_size_of_files_is_one_line(option):
    np.savez("lab.npz", A=A, y=y)
    script = (
        "import resource, sys, phaseless.cli\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))\n"
        "sys.exit(phaseless.cli.main())"
    )
    command = [sys.executable, "-Bc", script, "solve", "lab.npz", *option.split()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert "Cannot write" in done.stderr and len(everything()) == 1


def test_a_solve_that_is_killed_leaves_no_scratch_file():
    np.savez("lab.npz", A=A, y=np.tile(y, 20))
    script = (
        "import os, numpy, phaseless\n"
        "die = lambda snapshot: len(snapshot.systems) > 8 and os._exit(9)\n"
        "phaseless.solve(**numpy.load('lab.npz'), out='x.npy', callback=die)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert len(everything()) == 1


@on_posix
def test_out_takes_its_space_before_the_solve(tmp_path, monkeypatch):
    files, make = [], TemporaryFile
    monkeypatch.setattr(streaming, "TemporaryFile", lambda **k: files.append(make(**k)) or files[0])
    with streaming.Stream(tmp_path / "x.npy") as stream:
        size = stream.allocate((100, 1000), np.dtype(float)).nbytes
        assert 512 * os.fstat(files[0].fileno()).st_blocks >= size


def shrinking(share):
    return priors.Denoiser(lambda z: share * z)


def clipping(most):
    return priors.Denoiser(lambda z: z * np.minimum(1, most / (abs(z) + 1e-9)))


def starting(seed):
    return lambda problem, rng: problem.random(np.random.default_rng(seed))


def stepping(version):
    @dataclass(frozen=True)
    class Own(methods.ReshapedWF):
        def step(self, *state):
            assert version
            return super().step(*state)

    return Own()


def with_one_changed(size, value):
    weights = np.ones(size)
    weights[7] = value
    return weights


@pytest.mark.filterwarnings("ignore::phaseless.ConvergenceWarning")
@pytest.mark.parametrize(
    ("option", "make", "values", "stop"),
    [
        ("prior", shrinking, (0.5, 1), None),
        ("prior", clipping, (3, 4), None),
        ("prior", lambda v: priors.Support(with_one_changed(16, v).tolist()), (0, 1), 3),
        ("prior", lambda v: priors.Sparse(4, np.roll(np.eye(16), v, 0).tolist()), (0, 1), None),
        ("init", starting, (0, 1), 3),
        ("method", stepping, (1, 2), None),
        ("noise", lambda v: Noise(weights=with_one_changed(160, v).tolist()), (1, 2), 3),
    ],
)
def test_a_checkpoint_answers_for_no_other_option(option, make, values, stop):
    A = simulate.matrix(160, 16, rng=0)
    y = np.random.default_rng(2).poisson(abs(A @ (3 * simulate.signal((16, 2), rng=1))) ** 2)
    first, again, other = ({option: make(values[i])} for i in (0, 0, 1))
    solve(A, y, checkpoint="run", callback=lambda snapshot: snapshot.iteration == stop, **first)
    assert any(Path("run").iterdir())
    assert solve(A, y, checkpoint="run", **again).iterations.all()
    with pytest.raises(InputError, match=f"another {option}"):
        solve(A, y, checkpoint="run", **other)


def test_a_checkpoint_sees_a_small_change_in_a():
    solve(A, y, method="twf", checkpoint="run")
    with pytest.raises(InputError, match="another A"):
        solve(A + 1e-8, y, method="twf", checkpoint="run")


@pytest.mark.parametrize("option", [{"checkpoint": True}, {"out": np.zeros(3)}])
def test_a_destination_that_is_no_name(option):
    with pytest.raises(InputError, match="must be the name of"):
        solve(A, y, **option)


@pytest.mark.parametrize(("size_of_a", "size_of_x"), [(1e-40, 1e40), (1e35, 1e-48)])
def test_an_x_beyond_single_precision_is_refused(size_of_a, size_of_x):
    single = (size_of_a * A).astype("F")
    with pytest.raises(InputError, match="float32 cannot hold"):
        solve(single, (abs(single @ (size_of_x * x)) ** 2).astype("f"))
