import runpy
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

from phaseless import relative_error

FOLDER = Path(__file__).parents[1] / "examples"
SCRIPTS = sorted({*FOLDER.glob("*.py")} - {FOLDER / "frog.py"})


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_an_example_explains_its_simulated_frames(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [str(script)])
    names = runpy.run_path(str(script))
    if "search" in names:
        assert names["search"].best_score_ > 0.9999 and names["mixture"].noise_level_ < 0.6
    else:
        result = names["result"]
        assert result.converged
        assert relative_error(result.predicted[result.used], names["y"][result.used]) < 0.03
    assert imread(f"{script.stem}.png")[..., :3].std() > 0.1


@pytest.mark.filterwarnings("ignore::phaseless.ConvergenceWarning")
def test_the_pulse_is_found_up_to_a_shift_and_a_time_reversal(in_scratch, monkeypatch):
    monkeypatch.setattr("sys.argv", ["frog.py"])
    names = runpy.run_path(str(FOLDER / "frog.py"))
    found, true = (np.fft.fft(x) for x in (names["result"].x, names["x"]))
    ramps = np.exp(2j * np.pi * np.outer(np.arange(0, 128, 0.05), np.fft.fftfreq(128)))
    assert min(relative_error(s * r, true) for s in (found, found.conj()) for r in ramps) < 0.05
