import runpy
from pathlib import Path

import pytest
from matplotlib.image import imread

from phaseless import relative_error

SCRIPTS = sorted(Path(__file__).parents[1].glob("examples/*.py"))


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
