from pathlib import Path

import numpy as np
import pytest
from problems import gaussian

from phaseless import InputError, compare
from phaseless.cli import main
from phaseless.methods import TWF
from phaseless.studies import paper


def test_a_simulated_comparison():
    methods = {"default": "auto", "<b>$slow|": TWF(0.05), "twf": "twf"}
    found = compare(methods=methods, n=30, ratios=[2.6, 8], snrs=[20, 40], trials=4)
    for trace in found.traces.values():
        assert trace.errors[-1] < 1e-9 < trace.errors[0]
        assert (np.diff(trace.seconds) >= 0).all() and (np.diff(trace.passes) >= 0).all()
    assert found.traces["twf"].passes[0] == 51
    assert list(found.success["default"]) == [1, 1] and list(found.success["twf"]) == [0, 1]
    assert np.divide(*found.noisy_error["default"]) == pytest.approx(10, rel=0.3)
    assert r"\<b>$slow\|" in found.table()
    figure = found.plot()
    figure.draw_without_rendering()
    assert len(figure.axes) == 4


def test_the_users_problem_from_a_shared_start():
    A, x, y = gaussian(m=2400, n=300)
    found = compare(A, y, methods=["taf", "raar", "phaselift"], init="optimal")
    assert "lifts x" in found.refusals["phaselift"] and not found.success["taf"].size
    for trace in found.traces.values():
        assert trace.result.error(x) < 1e-9 and trace.passes[0] <= 2


@pytest.mark.parametrize("options", [{"methods": ["best"]}, {"methods": []}, {"A": np.eye(3)}])
def test_bad_comparisons(options):
    with pytest.raises(InputError):
        compare(**options)


def test_compare_on_the_command_line_with_the_users_class(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    A, x, y = gaussian()
    np.savez("data.npz", A=A, x=x, y=y)
    Path("mine.py").write_text("from phaseless.methods import TAF\nclass Mine(TAF): pass\n")
    line = "compare data.npz:A data.npz:y --truth data.npz:x --methods twf,mine.py:Mine"
    assert main(line.split()) == 0
    row = next(row for row in capsys.readouterr().out.splitlines() if "Mine" in row)
    assert float(row.split("|")[3]) < 1e-9 and Path("phaseless-compare.png").exists()
    assert main([*line.split()[:-1], "mine.py:Other"]) == 2


def test_reproduce_gives_the_papers_values(tmp_path, monkeypatch):
    monkeypatch.setattr("phaseless.studies.paper.QUICK", paper.Scale(100, 2, 10, 200))
    assert main(["reproduce", "starts", "noise", "-o", str(tmp_path)]) == 0
    rows = [line.split("|") for line in (tmp_path / "README.md").read_text().splitlines()]
    pairs = [(float(row[2]), float(row[3])) for row in rows if "Poisson, m" in "".join(row)]
    assert len(pairs) == 3 and all(abs(theirs - ours) < 0.7 for theirs, ours in pairs)
    assert (tmp_path / "noise.png").stat().st_size > 10_000
    assert main(["reproduce", "noise", "-o", str(tmp_path)]) == 2


def test_the_papers_thresholds():
    rates = paper.success_rates(paper.Scale(150, 1, 6, 0), np.random.default_rng(0))
    for chart in rates.charts:
        for curve in chart.curves:
            assert curve.y[-1] >= 0.8
            assert curve.y[0] <= 0.2 or (chart.title, curve.name) == ("Real", "TWF")
