"""Files and the command line: whole commands in a new process, and loading beside the library."""

import json
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import numpy as np
import scipy.io
import tifffile
from PIL import Image

from benchmarks import datasets
from benchmarks.timing import median_times, seconds, show
from phaseless import load, simulate, solve

COLUMNS = ("work", "time", "beside", "target")
EXPERIMENTS = Path(__file__).parents[1] / "docs" / "experiments"


def _diffuser():
    with np.load(datasets.FOLDER / "tm_diffuser" / "data.npz") as data:
        return np.exp(1j * data["input_phase_rad"]), data["intensity"], {}


def _cell():
    """The camera clipped a few pixels, which the division by the empty beam would hide."""
    A, y, _ = datasets.cell()
    with np.load(datasets.FOLDER / "multiplane_cell" / "data.npz") as data:
        counts = data["intensity"][6:37]
    y[counts == counts.max()] = np.nan
    return A, y / np.nanmean(y, axis=(1, 2), keepdims=True), {"saturation": None}


FROM_PYTHON = {
    "tm_diffuser": _diffuser,
    "psf_focus_stack": lambda: (*datasets.bead(slice(None, None, 2)), {}),
    "multiplane_cell": _cell,
    "fpm_blood": lambda: (*datasets.blood()[:2], {"amplitudes": True}),
    "ptycho_nearfield_xray": lambda: (*datasets.star(probe_known=False)[:2], {}),
}


def place_experiment(name, folder):
    shutil.copyfile(datasets.FOLDER / name / "data.npz", folder / "data.npz")
    return Path(shutil.copy(EXPERIMENTS / f"{name}.toml", folder))


def rows(options):
    yield "`--help`", partial(in_scratch, help_text)
    for suffix in ("npy", "mat", "csv"):
        yield f"a 400 × 50 solve from .{suffix}", partial(in_scratch, small_solve, suffix)
    yield "the slowest refusal of a bad file", partial(in_scratch, refusals)
    for kind in STACKS:
        yield f"a 1 GB stack, {kind}", partial(in_scratch, large_stack, kind)
    for name in FROM_PYTHON if datasets.FOLDER.exists() else ():
        yield f"{name}, to a report", partial(in_scratch, measured, name)


def in_scratch(work, *arguments):
    with TemporaryDirectory() as folder:
        return work(Path(folder), *arguments)


def command(folder, line, status=0):
    """With an empty cache of compiled kernels, as on first use."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    words = [sys.executable, "-m", "phaseless", *line.split()]
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stdout


def help_text(folder):
    ours, bare = median_times(
        lambda: command(folder, "--help"), lambda: subprocess.run([sys.executable, "-c", ""])
    )
    return show(ours), f"Python alone: {show(bare)}", "0.3 s"


def small_solve(folder, suffix):
    A = simulate.matrix(400, 50, rng=0)
    for name, array in (("A", A), ("y", abs(A @ simulate.signal(50, rng=1)) ** 2)):
        np.save(folder / name, array)
        scipy.io.savemat(folder / f"{name}.mat", {name: array})
        np.savetxt(folder / f"{name}.csv", array, delimiter=",")
    work = partial(command, folder, f"solve A.{suffix} y.{suffix} -o x.npz --force")
    first = seconds(work)
    return show(*median_times(work)), f"first use: {show(first)}", "1 s"


def refusals(folder):
    np.save(folder / "A.npy", np.ones((64, 8)))
    files = []
    for name, (save, _) in STACKS.items():
        if name.startswith("."):
            save(path := folder / f"short{name}", np.ones((64, 256, 256), np.uint16))
            os.truncate(path, path.stat().st_size // 2)
            (folder / f"empty{name}").touch()
            (folder / f"text{name}").write_text("1 2 3\n" * 100)
            files += [f"{fault}{name}" for fault in ("short", "empty", "text")]
    with h5py.File(folder / "huge.h5", "w") as file:
        file.create_dataset("y", (64, 10**6, 10**6), "u2", chunks=(1, 8, 8))
    works = (partial(command, folder, f"solve A.npy {y} -o x.npz", 2) for y in (*files, "huge.h5"))
    return show(max(map(seconds, works))), f"of {len(files) + 1} files", "2 s"


def _save_hdf5(path, frames):
    with h5py.File(path, "w") as file:
        file["frames"] = frames


def _save_folder(path, frames, suffix, save):
    path.mkdir()
    for index, frame in enumerate(frames):
        save(path / f"{index:04}{suffix}", frame)


def _read_pngs(path):
    return np.stack([np.asarray(Image.open(file)) for file in sorted(path.iterdir())])


STACKS = {
    ".npy": (np.save, np.load),
    ".npz": (np.savez, lambda path: np.load(path)["arr_0"]),
    ".h5": (_save_hdf5, lambda path: h5py.File(path)["frames"][()]),
    ".mat": (lambda path, frames: scipy.io.savemat(path, {"frames": frames}), scipy.io.loadmat),
    ".tif": (tifffile.imwrite, tifffile.imread),
    "a folder of TIFFs": (
        partial(_save_folder, suffix=".tif", save=tifffile.imwrite),
        lambda path: tifffile.imread(sorted(path.iterdir())),
    ),
    "a folder of PNGs": (
        partial(
            _save_folder,
            suffix=".png",
            save=lambda path, frame: Image.fromarray(frame).save(path, compress_level=0),
        ),
        _read_pngs,
    ),
}


def large_stack(folder, kind):
    """The file is in the page cache. A mapped one is copied, so that it is really read."""
    save, read = STACKS[kind]
    frame = np.random.default_rng(0).integers(4096, size=(1024, 1024), dtype=np.uint16)
    save(path := folder / f"stack{kind}", np.broadcast_to(frame, (480, *frame.shape)).copy())
    ours, theirs = median_times(
        lambda: np.require(load(path), requirements="W" if kind == ".npy" else None),
        lambda: read(path),
        repeats=3,
    )
    return show(ours), f"{ours / theirs:.2f} × its library", "1.5 ×"


def measured(folder, name):
    line = f"solve {place_experiment(name, folder).name} -o x.npy --report report.html --json"
    printed = []
    took = seconds(lambda: printed.append(command(folder, line)))
    A, y, options = FROM_PYTHON[name]()
    gap = np.max(solve(A, y, **options).error(np.load(folder / "x.npy")))
    r = np.median(json.loads(printed[0])["held_out"]["r"])
    return show(took), f"{gap:.1g} from the x of Python; held-out r {r:.3f}", ""
