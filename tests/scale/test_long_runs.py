"""Saved results, checkpoints and Ctrl-C."""

import os
import signal
import subprocess
import sys
import time
from itertools import count

import numpy as np
import pytest
from problems import assert_recovers, failed, gaussian

import phaseless
from phaseless import InputError, Status, load_result, simulate, solve
from phaseless.io.checkpoint import Checkpoint
from phaseless.operators import FourierPtychography, OversampledFourier, Ptychography
from phaseless.problems.joint import JointProblem
from phaseless.strategy import batch

FIELDS = "x status converged residual error_estimate iterations passes seen message history"


def results():
    A, x, y = gaussian()
    yield solve(A, y, tol=1e-6), x
    A, x, y = gaussian("real", batch=(3, 2))
    yield solve(A, simulate.measure(A, x, gain=0.1, outliers=0.02, rng=0), method="auto"), x
    yield solve(A, y[:, 0].sum(axis=1), rank=2), x[:, 0]
    leds = FourierPtychography.led_illumination((5, 5), pitch=4, height=80)
    A = FourierPtychography((12, 13), leds, 0.5, 1.6, 0.1)
    x = np.exp(1j * simulate.photograph(A.input_shape))
    yield solve(A, A.intensity(x), refine="gains", tol=1e-3), x


@pytest.mark.parametrize("suffix", [".npz", ".h5"])
def test_a_saved_result_comes_back_whole(suffix, tmp_path):
    for index, (result, x) in enumerate(results()):
        result.save(path := tmp_path / f"{index}{suffix}")
        loaded = load_result(path)
        for name in (*FIELDS.split(), "up_to_conjugation", "settings"):
            np.testing.assert_equal(getattr(loaded, name), getattr(result, name), name)
        np.testing.assert_equal(vars(loaded.noise), vars(result.noise))
        np.testing.assert_allclose(loaded.error(x), result.error(x), rtol=1e-6)
        assert repr(loaded) == repr(result) and loaded.plot().axes
    np.testing.assert_equal(loaded.operator.parameters, result.operator.parameters)
    assert loaded.settings["refine"] == "gains" and loaded.settings["tol"] == 1e-3
    with pytest.raises(InputError, match="exists"):
        result.save(path)
    with pytest.raises(InputError, match="neither A nor y"):
        loaded.predicted  # noqa: B018


def test_a_saved_result_does_not_forget_its_twins(tmp_path):
    A, x = OversampledFourier((16, 16)), simulate.photograph((8, 8))
    solve(A, A.intensity(x)).save(tmp_path / "r.npz")
    with pytest.raises(InputError, match="neither A nor y"):
        load_result(tmp_path / "r.npz").error(x)


def test_files_that_are_no_results(tmp_path):
    A, _, y = gaussian()
    solve(A, y).save(path := tmp_path / "r.npz")
    arrays = dict(np.load(path))
    assert arrays["phaseless_version"] == phaseless.__version__ and "numpy" in str(
        arrays["versions"]
    )
    np.savez(tmp_path / "new.npz", **arrays | {"format_version": 99})
    np.savez(tmp_path / "other.npz", x=y)
    np.savez(tmp_path / "pickled.npz", **arrays | {"x": np.array([print])})
    (tmp_path / "cut.npz").write_bytes(path.read_bytes()[:2000])
    causes = {
        "new": "upgrade",
        "other": "no whole result",
        "pickled": "damaged",
        "cut": "damaged",
        "no": "no file",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            load_result(tmp_path / f"{name}.npz")


def test_a_stopped_batch_keeps_its_finished_systems_and_resumes(tmp_path, monkeypatch):
    A, x, y = gaussian(batch=(300,))
    options = {"checkpoint": tmp_path / "run", "memory_limit": "8 MB"}

    def interrupt(state):
        if state.systems.min() >= 150 and len(state.systems) > 8:
            raise KeyboardInterrupt

    first = failed(A, y, callback=interrupt, **options)
    done = first.converged
    assert 150 <= done.sum() < 300 and first.error(x)[done].max() < 1e-9
    assert set(first.status[~done]) == {Status.MAX_ITER} and "Ctrl-C" in first.message
    assert load_result(min((tmp_path / "run").glob("part-*"))).converged.all()

    solved, solve_part = [], batch._solve_part
    monkeypatch.setattr(
        batch,
        "_solve_part",
        lambda job, systems, *a, **k: solved.extend(systems) or solve_part(job, systems, *a, **k),
    )
    result = assert_recovers(A, y, x, **options)
    assert sorted(solved) == np.flatnonzero(~done).tolist()
    np.testing.assert_array_equal(result.x[:, done], first.x[:, done])
    for other, cause in (((A, y[:, ::-1]), "another y"), ((A + 1e-3, y), "another A")):
        with pytest.raises(InputError, match=cause):
            solve(*other, **options)
    with pytest.raises(InputError, match="another tol"):
        solve(A, y, tol=1e-3, **options)


def test_one_system_goes_on_from_where_ctrl_c_left_it(tmp_path):
    A, x, y = gaussian()

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it

    def press(state):
        if state.iteration == 12:
            time.sleep(0.3)
            signal.raise_signal(signal.SIGINT)

    first = failed(A, y, callback=press, checkpoint=tmp_path)
    assert first.status is Status.MAX_ITER and 1e-9 < first.error(x) < 0.01
    resumed, whole = assert_recovers(A, y, x, checkpoint=tmp_path), solve(A, y)
    assert resumed.iterations < whole.iterations - 5
    np.testing.assert_allclose(resumed.x, whole.x, atol=1e-7)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize("unknown", ["probe", "gains"])
def test_a_refinement_goes_on_with_its_parameters(unknown, tmp_path, rng):
    if unknown == "probe":
        radius, scan = np.hypot(*np.mgrid[-8:8, -8:9]), 3 * np.indices((7, 7)).reshape(2, -1).T
        given = Ptychography((16, 17), scan + rng.random((49, 2)), distance=30, wavelength=0.5)
        true = given.with_fitted({"probe": np.exp(-((radius / 7) ** 2) + 0.03j * radius**2)})
    else:
        leds = FourierPtychography.led_illumination((5, 5), pitch=4, height=80)
        given = FourierPtychography((12, 13), leds, 0.5, 1.6, 0.1)
        true = given.replace(gains=rng.permutation(np.geomspace(0.5, 2, 25)))
    x = np.exp(1j * simulate.photograph(true.input_shape))
    y, options = true.intensity(x), {"refine": unknown, "tol": 1e-3, "checkpoint": tmp_path}
    whole = solve(given, y, refine=unknown, tol=1e-3)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit):
        sweep, calls = JointProblem.sweep, count()
        patch.setattr(
            JointProblem, "sweep", lambda *a: sweep(*a) if next(calls) < 50 else sys.exit()
        )
        patch.setattr(Checkpoint, "_due", property(lambda _: 0, lambda *_: None), raising=False)
        solve(given, y, **options)
    stopped = load_result(tmp_path / "running.npz")
    result = solve(given, y, **options)
    assert result.history[0] < 1.5 * whole.history[stopped.iterations[0] - 1]
    assert result.converged and result.error(x) < 2 * whole.error(x) + 1e-3 < 0.05


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_a_killed_command_resumes(tmp_path):
    A, x, y = gaussian(batch=(1500,))
    np.savez(tmp_path / "data.npz", A=A, y=y)
    command = [
        sys.executable,
        "-m",
        "phaseless",
        "solve",
        "data.npz:A",
        "data.npz:y",
        "-o",
        "r.npz",
    ]
    command += ["--checkpoint", "run", "--memory-limit", "8MB"]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        while len(list(tmp_path.glob("run/part-*"))) < 2 and process.poll() is None:
            time.sleep(0.002)
        process.kill()
    kept = {path: path.stat().st_mtime_ns for path in tmp_path.glob("run/part-*")}
    assert kept and not (tmp_path / "r.npz").exists()
    subprocess.run(command, cwd=tmp_path, check=True)
    assert load_result(tmp_path / "r.npz").error(x).max() < 1e-9
    assert all(path.stat().st_mtime_ns == written for path, written in kept.items())
