"""The files in `format_1` were written by version 0.1.0, from `input.npz`."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from phaseless import Status, load_result, priors, solve

FOLDER = Path(__file__).parent / "format_1"
A, X, Y = (np.load(FOLDER / "input.npz")[name] for name in "Axy")


@pytest.mark.parametrize("name", ["result.npz", "result.h5"])
def test_a_result_opens(name):
    result = load_result(FOLDER / name)
    assert np.allclose(result.x, X) and result.error(X).max() < 1e-9
    assert (result.status == Status.EXACT).all()


@pytest.mark.parametrize("domain", ["complex", "nonnegative"])
def test_a_checkpoint_gives_the_x_of_an_unbroken_solve(domain, tmp_path):
    folder = shutil.copytree(FOLDER / domain, tmp_path / "run")
    options = {"domain": domain} if domain == "nonnegative" else {}
    result = solve(A, Y, checkpoint=folder, max_iter=0, **options)
    assert result.converged.all() and np.allclose(result.x, X)


def test_a_prior_that_has_gained_options_since_is_still_the_same(tmp_path):
    folder = shutil.copytree(FOLDER / "support", tmp_path / "run")
    everywhere = priors.Support(np.ones(A.shape[1], bool))
    result = solve(A, Y, prior=everywhere, checkpoint=folder, max_iter=0)
    assert result.converged.all() and np.allclose(result.x, X)
