"""Ptychography from nothing but frames and positions, on a simulator apart from the operator."""

import h5py
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from benchmarks import hard_problems
from benchmarks.scan_rig import WAVELENGTH, N, Rig, error, focused, turned, two_modes
from phaseless import Status, compare, load_result, priors, solve
from phaseless.methods import SCAN_METHODS
from phaseless.operators import Ptychography

unfinished = pytest.mark.filterwarnings("ignore::phaseless.ConvergenceWarning")


def assert_good(result, x, limit=0.03):
    assert result.converged and (found := error(result, x)) < limit, result
    assert found / 3 < result.error_estimate < 5 * found + 0.01


def blind(positions, y, optics=None, **options):
    return solve(Ptychography((N, N), positions, **optics or {}), y, **options)


@pytest.mark.parametrize("defocus", [-70, 25, 50])
def test_the_defocus_is_found_and_nothing_else_is_freed(defocus):
    rig = Rig(lambda time: [focused(defocus)])
    result = blind(rig.planned, rig.counts())
    assert_good(result, rig.x)
    assert result.calibration.keys() == {"probe"}


@pytest.mark.parametrize("seed", range(3))
def test_chance_frees_no_frames_own_numbers_in_dim_light(seed):
    rig = Rig(seed=seed)
    result = blind(rig.planned, rig.counts(1e3))
    assert_good(result, rig.x, 0.15)
    assert not result.calibration.keys() & {"positions", "gains"}


def test_a_start_that_fails_too_does_not_turn_the_scan():
    A, y, x, options = hard_problems.scan(np.random.default_rng([2, 11]), blind=True)
    result = solve(A, y, **options)
    assert result.x.shape == x.shape and result.error(x) < 1e-4


@unfinished
def test_a_stated_defocus_has_the_sign_of_a_propagation():
    rig = Rig()
    result = blind(rig.planned, rig.counts(), {"defocus": 60, "wavelength": WAVELENGTH}, max_iter=0)
    probe = result.operator.parameters["probe"]
    assert abs(np.vdot(probe, focused())) > 0.9 * np.linalg.norm(probe) * np.linalg.norm(focused())


@pytest.mark.parametrize("offset", [(16, 16), (5, -4)])
def test_the_beam_is_found(offset):
    rig = Rig()
    result = blind(rig.planned, np.roll(rig.counts(), offset, (1, 2)))
    assert_good(result, rig.x)
    assert (result.calibration["beam"].after == np.add(offset, 16) % N).all()


@pytest.mark.parametrize(("degrees", "defocus"), [(35, 60), (-70, 60), (40, 0), (2, 60)])
def test_a_rotation_is_found(degrees, defocus):
    rig = Rig(lambda time: [focused(defocus)])
    result = blind(1e-6 * rig.planned @ turned(-degrees), rig.counts(), {"pixel_size": 1e-6})
    assert_good(result, rig.x, 0.04)
    assert result.calibration["rotation"].after == pytest.approx(degrees, abs=0.3)
    assert result.x.shape == result.operator.input_shape and "rotation" in result.message


def test_a_mirrored_axis_is_mended_and_named():
    rig = Rig()
    result = blind(rig.planned * [1, -1], rig.counts())
    assert min(error(result, rig.x), error(result, rig.x[::-1, ::-1].conj())) < 0.03
    assert result.calibration["mirrored"].after and "mirrored" in result.message


def test_positions_gains_and_a_background_are_found():
    rig = Rig(jitter=0.7)
    gains, glow = np.exp(0.1 * rig.rng.standard_normal(100)), 40 * np.exp(-np.arange(N) / 30)
    result = blind(rig.planned, y := rig.counts(gains=gains[:, None, None], glow=glow))
    assert_good(result, rig.x, 0.04)
    found = {name: change.after for name, change in result.calibration.items()}
    assert np.std(found["positions"] - rig.places, axis=0).max() < 0.08
    assert np.std(found["gains"] / gains) < 0.02
    assert abs(found["background"][:4] / glow - 1).mean() < 0.35
    assert np.mean((result.predicted - y) ** 2 / result.predicted) < 1.2
    assert 0 < result.calibration["positions"].gain < 1


def test_modes_and_a_drifting_probe_are_found():
    rig = Rig(two_modes)
    assert_good(result := blind(rig.planned, rig.counts(1e7)), rig.x, 0.04)
    assert result.calibration["modes"].after >= 2
    rig = Rig(lambda time: [focused(60 + 6 * time)])
    assert_good(result := blind(rig.planned, rig.counts(1e7)), rig.x, 0.04)
    assert "probe_drift" in result.calibration


def speckle(time):
    return [1 + 3 * gaussian_filter(np.random.default_rng(1).normal(size=(N, N)), 1.5) + 0j]


def test_the_near_fields_distance_and_rotation_are_found():
    rig, optics = Rig(speckle, way=30), {"wavelength": WAVELENGTH}
    y = rig.counts(1e7)
    assert_good(result := blind(rig.planned, y, optics | {"distance": 33}), rig.x, 0.05)
    assert result.calibration["distance"].after == pytest.approx(30, rel=0.02)
    result = blind(rig.planned @ turned(-120), y, optics | {"distance": 30})
    assert result.converged and result.calibration["rotation"].after == pytest.approx(120, abs=1)


@pytest.mark.parametrize("probes", [None, two_modes])
@unfinished
def test_exact_data_with_an_unknown_probe(probes):
    rig = Rig(probes)
    result = blind(rig.planned, rig.clean, tol=1e-5)
    assert result.error(rig.x) < 1e-4 and result.calibration.keys() <= {"probe", "modes"}


def test_an_exact_instrument_stays_as_it_is():
    rig = Rig()
    result = blind(rig.planned, rig.clean, {"probe": N * focused()}, tol=1e-6)
    assert result.status is Status.EXACT and result.error(rig.x) < 1e-5 and not result.calibration


def test_one_probe_grows_to_the_stated_modes():
    rig = Rig(two_modes)
    result = blind(rig.planned, rig.counts(1e7), {"probe": focused(), "modes": 3}, refine=())
    assert_good(result, rig.x, 0.04)
    assert result.operator.parameters["probe"].shape == (3, N, N)


def test_slices_explain_a_thick_object():
    rig = Rig(slices=3, phase=0.3)
    y, optics = rig.counts(1e8), {"wavelength": WAVELENGTH, "slices": [0, 60, 120]}
    thick = blind(rig.planned, y, optics)
    assert (
        thick.converged
        and thick.x.shape == rig.x.shape
        and thick.error(rig.x) < min(0.1, 3 * thick.error_estimate)
    )


@pytest.mark.parametrize("name", SCAN_METHODS)
@unfinished
def test_published_engines(name):
    rig = Rig()
    result = blind(rig.planned, rig.counts(1e8), method=name, max_iter=80)
    assert result.error(rig.x) < 0.08 and result.iterations <= 80


def test_compare_runs_the_engines_on_a_scan():
    rig = Rig()
    traces = compare(Ptychography((N, N), rig.planned), rig.counts(), rig.x, max_iter=12).traces
    assert traces.keys() == {"auto", *SCAN_METHODS}
    assert all(trace.errors[-1] < 0.7 * trace.errors[0] for trace in traces.values())


def test_bounds_hold_and_help_in_dim_light():
    rig = Rig(loss=0)
    y = rig.counts(3e3)
    plain = blind(rig.planned, y, refine=())
    bounded = blind(rig.planned, y, refine=(), prior=priors.Bounds(1, 1))
    assert np.allclose(abs(bounded.x[bounded.seen]), 1, atol=1e-5)
    assert bounded.error(rig.x) < 0.8 * plain.error(rig.x)


@unfinished
def test_files_hold_the_calibration_and_an_unwrapped_phase(tmp_path):
    rig = Rig()
    A, y = Ptychography((N, N), rig.planned @ turned(-35)), rig.counts()
    solve(A, y, checkpoint=tmp_path / "run", max_iter=60)
    result = solve(A, y, checkpoint=tmp_path / "run")
    assert_good(result, rig.x, 0.04)
    assert np.array_equal(solve(A, y, checkpoint=tmp_path / "run", max_iter=0).x, result.x)

    result.save(tmp_path / "r.npz")
    assert load_result(tmp_path / "r.npz").calibration["rotation"].after == pytest.approx(35, abs=1)
    result.save(tmp_path / "r.cxi", unwrap=True)
    with h5py.File(tmp_path / "r.cxi") as file:
        entry = file["entry_1"]
        assert np.array_equal(entry["data_1/data"], result.x)
        assert np.array_equal(entry["image_2/data"], result.operator.parameters["probe"])
        moves = entry["sample_1/geometry_1/translation"][()][:, 1::-1]
        assert np.std(moves - rig.places, axis=0).max() < 0.2
        assert np.allclose(
            np.exp(1j * entry["image_3/data"][()])[result.seen], np.sign(result.x)[result.seen]
        )


def test_a_phase_of_several_turns_is_unwrapped():
    rig = Rig()
    dome = 9 * np.exp(-np.sum((np.indices(rig.x.shape) - 30) ** 2, axis=0) / 300)
    A = Ptychography((N, N), rig.planned, probe=focused())
    result = solve(A, A.intensity(np.exp(1j * dome)), tol=1e-3, init=np.exp(0.9j * dome))
    assert np.ptp((result.unwrapped_phase() - dome)[result.seen]) < 0.05
