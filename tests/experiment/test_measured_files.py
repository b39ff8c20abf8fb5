"""Each set of laboratory data, from its files to a report, beside the same solve from Python."""

import json

import lab
import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks import datasets
from benchmarks.files import FROM_PYTHON, place_experiment
from phaseless import relative_error, solve
from phaseless.cli import main
from phaseless.experiment.assembly import Experiment
from phaseless.experiment.settings import read
from phaseless.operators import as_operator

pytestmark = pytest.mark.skipif(
    not datasets.FOLDER.exists(), reason="the laboratory data are absent: set PHASELESS_DATA"
)


@pytest.mark.filterwarnings("ignore:.* clipped or dead values")
@pytest.mark.parametrize("name", FROM_PYTHON)
def test_an_experiment_file_poses_the_problem_that_python_does(name, tmp_path):
    found = Experiment.of(read(place_experiment(name, tmp_path)))
    A, y, options = FROM_PYTHON[name]()
    x = np.random.default_rng(0).random(as_operator(A).input_shape)
    assert relative_error(found.A @ x, A @ x) < 1e-4
    assert_allclose(np.where(found.options.get("mask", True), found.y, np.nan), y, rtol=1e-9)
    assert found.options.get("amplitudes", False) == options.get("amplitudes", False)


@pytest.mark.parametrize("name", ["tm_diffuser", "psf_focus_stack"])  # the quick ones
def test_one_command_gives_a_report_and_the_x_of_python(name, tmp_path, capsys):
    outputs = ["-o", str(tmp_path / "x.npy"), "--report", str(tmp_path / "report.html")]
    assert main(["solve", str(place_experiment(name, tmp_path)), *outputs, "--json"]) == 0
    assert np.median(json.loads(capsys.readouterr().out)["held_out"]["r"]) > 0.95
    assert "Held-out scores" in (tmp_path / "report.html").read_text("utf-8")
    A, y, options = FROM_PYTHON[name]()
    assert np.max(solve(A, y, **options).error(np.load(tmp_path / "x.npy"))) < 1e-6


def test_the_x_ray_scan_as_a_cxi_file(tmp_path):
    data = np.load(datasets.FOLDER / "ptycho_nearfield_xray" / "data.npz")
    arrays = {
        "data_1/data": data["intensity"],
        "data_1/translation": data["translation_xyz_m"],
        "instrument_1/source_1/wavelength": data["wavelength_m"],
        "instrument_1/detector_1/distance": data["sample_to_detector_m"],
        "instrument_1/detector_1/x_pixel_size": data["detector_pixel_m"],
        "instrument_1/detector_1/mask": data["bad_pixel"].astype("u4"),
    }
    lab.hdf5(tmp_path / "scan.cxi", **{f"entry_1/{name}": a for name, a in arrays.items()})
    cone = {"kind": "near-field-ptychography", "focus_distance": "3.65 mm"}
    found = Experiment.of({"instrument": cone, "data": {"y": str(tmp_path / "scan.cxi")}})
    A, y, _ = datasets.star(probe_known=False)
    x = np.random.default_rng(0).random(A.input_shape)
    assert relative_error(found.A @ x, A @ x) < 1e-4
    assert np.array_equal(found.options["mask"], np.isfinite(y))
