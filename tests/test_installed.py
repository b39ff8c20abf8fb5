"""The package as users get it: installed away from the checkout, and not writable."""

import os
import subprocess
import sys
from importlib.metadata import requires
from pathlib import Path
from tomllib import loads

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]


def python(*words, **options):
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_it_runs_the_demo_and_a_solve(origin, tmp_path):
    offline = "--no-deps", "--no-build-isolation", "--no-index"
    if origin == "wheel":
        python("-m", "pip", "wheel", *offline, "-w", tmp_path, ROOT)
        (source,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        source = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this copy is no git checkout")
    python("-m", "pip", "install", *offline, "--target", site := tmp_path / "site", source)
    for path in (site, *site.rglob("*")):
        path.chmod(0o555)

    away = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert str(site) in python("-c", "import phaseless; print(phaseless.__file__)", **away)
    (command,) = site.glob("*/phaseless" + ".exe" * (os.name == "nt"))
    assert "Converged" in python(command, "demo", **away)
    python(command, "init", "matrix", **away)
    assert "Converged" in python(command, "solve", "matrix/experiment.toml", **away)
    assert "Amplitude" in (tmp_path / "experiment-report.html").read_text("utf-8")


def test_the_base_install_needs_neither_pytorch_nor_dask():
    project = loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    needed, waiting = set(), list(project["dependencies"])
    while waiting:
        wanted = Requirement(waiting.pop())
        if wanted.name not in needed and (
            not wanted.marker or wanted.marker.evaluate({"extra": ""})
        ):
            needed.add(wanted.name)
            waiting += requires(wanted.name) or []
    assert "llvmlite" in needed and not needed & {"torch", "dask", "distributed", "scikit-learn"}
