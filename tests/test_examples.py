import runpy
from pathlib import Path

import pytest

from phaseless import relative_error

SCRIPTS = sorted(Path(__file__).parents[1].glob("examples/*.py"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_an_example_explains_its_simulated_frames(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [str(script)])
    names = runpy.run_path(str(script))
    result = names["result"]
    assert result.converged and relative_error(result.predicted, names["y"]) < 0.03
    assert Path(f"{script.stem}.png").stat().st_size > 10_000
