"""From a raw rocking curve to the grain."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks.crystal_rig import Step
from phaseless import InputError, load_result, solve
from phaseless.cli import main
from phaseless.experiment import settings
from phaseless.experiment.assembly import Experiment
from phaseless.operators import RockingCurve

EXPERIMENT = """
[instrument]
kind = "bragg"
wavelength = "1.38 Å"
camera_pixel = "110 um"
camera_distance = "1 m"
horizontal_angle = "30 deg"
vertical_angle = "14 deg"
rocking_step = "0.006 deg"

[data]
y = "frames.npy"
flat = "flat.npy"
bad_pixels = "bad.npy"
"""


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_is_the_crystal(rig, grain):
    overlap, *fields = rig.compared(grain)
    assert overlap > 0.9
    for found, true in fields:  # the displacement and the strain, with their signs and sizes
        assert np.linalg.norm(found - true) < 0.35 * np.linalg.norm(true)


def write_experiment():
    rig, rng = Step(rocking_step=np.radians(0.006)), np.random.default_rng(0)
    flat, bad = rng.uniform(0.6, 1.4, (44, 50)), rng.random((44, 50)) < 0.005
    frames = rng.poisson(flat * rig.frames((70, 44, 50), (38.3, 17.6, 31.2), 1e9) / 100)
    frames[:, bad] = 10**6
    for name, array in {"frames": frames, "flat": flat, "bad": bad}.items():
        np.save(name, array)
    Path("scan.toml").write_text(EXPERIMENT, "utf-8")
    return rig


def test_one_command_gives_the_shape_and_the_strain_in_nanometres(capsys):
    rig = write_experiment()
    assert main(["solve", "scan.toml", "-o", "out.npz", "--report", "out.html", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["shape"][0] < 70 / 3  # its frames were binned
    result = load_result("out.npz")
    assert_is_the_crystal(rig, result.grain)
    assert_allclose(np.load("out.npz")["grain_strain"], result.grain.strain)
    assert 50 < result.resolution < 120
    assert "nm³" in Path("out.html").read_text("utf-8")


def test_another_diffractometer():
    angles = {"horizontal_angle": -0.2, "vertical_angle": 0.5, "rocking_step": -2e-4}
    rig = Step(**angles, rocking_axis="x-", camera_axes=("x-", "y-"))
    frames = rig.frames((30, 32, 32), (15, 16, 16), 1e7)
    A, y = RockingCurve(frames.shape, **rig.stated).around_peak(frames)
    assert_is_the_crystal(rig, solve(A, y).grain)


def test_choosing_and_binning_frames_keeps_the_field_of_view_true():
    write_experiment()

    def steps(**data):
        own = {"data": {"peak_crop": [24, 16, 16], "peak_bin": 1} | data}
        found = Experiment.of(settings.merged(settings.read(Path("scan.toml")), own))
        return np.linalg.norm(found.A.steps, axis=0)

    assert_allclose(steps(frames="::2", bin=2, peak_bin=[3, 1, 2]) / steps(), [6, 2, 4])
    for cause, data in {
        "evenly spaced": {"frames": "0:30, 40:70"},
        "does not lie within": {"peak_crop": 60},
        "whole numbers": {"peak_bin": [1, 2]},
    }.items():
        with pytest.raises(InputError, match=cause):
            steps(**data)


def test_the_template_runs_at_once():
    assert main(["init", "bragg"]) == main(["solve", "bragg/experiment.toml", "-o", "out.npz"]) == 0
    assert_allclose(load_result("out.npz").grain.size, 440, rtol=0.2)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"shape": (32, 32)}, "frames, rows and columns"),
        ({"rocking_step": 0}, "does not move"),
        ({"rocking_axis": "z+"}, "does not move"),
        ({"rocking_axis": "up"}, "rocking_axis"),
        ({"camera_axes": ("x+", "x-")}, "one along x"),
        ({}, "no peak"),
    ],
)
def test_bad_geometry(changes, cause):
    with pytest.raises(InputError, match=cause):
        RockingCurve(**{"shape": (20,) * 3} | Step().stated | changes).around_peak(
            np.ones((20,) * 3)
        )
