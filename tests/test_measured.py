"""Laboratory data, judged on held-out measurements."""

import warnings

import numpy as np
import pytest

from benchmarks import datasets, instruments
from phaseless import solve, validate
from phaseless.cli import main

pytestmark = pytest.mark.skipif(
    not datasets.FOLDER.exists(), reason="the laboratory data are absent: set PHASELESS_DATA"
)


@pytest.mark.parametrize(("m", "median", "worst"), [(280, 0.96, 0.88), (64, 0.94, 0.65)])
def test_diffuser(m, median, worst):
    A, y, held_A, held_y = datasets.diffuser(m)
    with warnings.catch_warnings(action="ignore"):
        r = datasets.correlations(abs(held_A @ solve(A, y).x) ** 2, held_y)
    assert np.median(r) >= median and r.min() >= worst


def test_diffuser_from_the_command_line(tmp_path):
    A, y, held_A, held_y = datasets.diffuser(280)
    np.savez(file := tmp_path / "lab.npz", A=A, y=y)
    assert main(["solve", f"{file}:A", f"{file}:y", "-o", str(tmp_path / "out.npz")]) == 0
    r = datasets.correlations(abs(held_A @ np.load(tmp_path / "out.npz")["x"]) ** 2, held_y)
    assert np.median(r) >= 0.96 and r.min() >= 0.88


def test_focus_stack():
    check = validate(*datasets.focus_stack(), by="frame", hold_out=[2, 7, 12, 17, 22])
    assert check.r.min() >= 0.96 and check.result.converged
    assert check.result.noise.background == pytest.approx(250, rel=0.1)


@pytest.mark.parametrize(
    ("score", "options", "least"),
    [
        (instruments.cell, {}, 0.95),
        (instruments.star, {}, 0.94),
        (instruments.star, {"probe_known": False}, 0.94),
    ],
)
def test_instruments(score, options, least):
    r, result, _ = score(**options)
    assert r >= least and result.converged


def test_the_blood_smear_lies_on_a_flat_slide():
    r, result, _ = instruments.blood()
    flatness = abs(np.sign(result.x[64:-64, 64:-64]).mean())
    assert r >= 0.94 and flatness > 0.9 and result.converged
