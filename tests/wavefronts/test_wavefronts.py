"""The default solve of a `PointSpread`, on frames from a simulator of their own."""

import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks import datasets
from benchmarks.star_rig import TERMS, WAVELENGTH, Star
from phaseless import InputError, Status, load_result, relative_error, solve, validate
from phaseless.cli import main
from phaseless.operators import PointSpread
from phaseless.wavefronts.unknowns import GROUPS

pytestmark = pytest.mark.filterwarnings("ignore::phaseless.ConvergenceWarning")
STAR = Star(size=48, cells=100)
FIVE = (-3, -1.5, 0, 1.5, 3)


def miss(result, star, x=None):
    """Return the error of the Zernike terms from defocus on, in waves."""
    terms = result.operator.zernikes(result.x if x is None else x, TERMS)
    return np.linalg.norm((terms - star.zernikes)[3:]) / WAVELENGTH


@pytest.fixture(scope="module")
def plain():
    return solve(STAR.operator(), STAR.frames)


def test_an_exact_instrument_stays_as_it_is_and_the_bars_hold(plain):
    assert plain.status == Status.FITTED and miss(plain, STAR) < 1e-3
    assert set(plain.calibration) <= {"fill"}  # the simulator's subpixels are no whole pixel
    bars = plain.operator.zernike_errors(plain.x, TERMS)[3:] / WAVELENGTH
    assert 0.5 < miss(plain, STAR) / np.linalg.norm(bars) < 2
    assert 0.5 < plain.error_estimate / (2 * np.pi * miss(plain, STAR)) < 5
    assert plain.operator.rms(plain.x) == pytest.approx(0.2 * WAVELENGTH, rel=0.01)
    assert relative_error(plain.predicted, STAR.clean + STAR.background) < 0.01
    assert (plain.noise.background, plain.noise.gain) == pytest.approx((50, 1), rel=0.15)


@pytest.mark.parametrize(
    ("flaws", "found", "waves"),
    [
        ({"rms": 0.8, "size": 80, "cells": 150}, {}, 3e-3),
        ({"planes": (0, 1.5)}, {}, 2e-3),
        ({"sampling": 0.9, "size": 24}, {}, 2e-3),
        ({"sampling": 5, "size": 100}, {}, 2e-3),
        ({"size": 28}, {}, 2e-3),
        ({"photons": 3e3, "background": 0}, {}, 0.03),
        ({"offset": (6, -4), "wander": 1.5, "flicker": 0.2}, {"shifts": None, "gains": None}, 2e-3),
        ({"bandwidth": 0.12}, {"bandwidth": 0.12}, 2e-3),
        ({"obscuration": 0.3, "spiders": 0.05}, {"obscuration": 0.3}, 3e-3),
        ({"roughness": 0.05}, {}, 3e-3),
        ({"na_error": 0.95}, {"na": 0.095}, 2e-3),
        (
            {"na": 1.3, "index": 1.5, "polarised": True, "blur": 1, "stretch": 1.1},
            {"blur": None, "distances": None},
            5e-3,
        ),
    ],
    ids=str,
)
def test_the_wavefront_is_found_and_unstated_flaws_with_it(flaws, found, waves):
    star = replace(STAR, **flaws)
    result = solve(star.operator(), star.frames)
    assert result.converged and miss(result, star) < waves
    for name, value in found.items():
        assert result.calibration[name].gain > 0
        assert value is None or result.calibration[name].after == pytest.approx(value, rel=0.15)
    error = 2 * np.pi * star.error(result.operator.wavefront(result.x))
    assert error < 3 * result.error_estimate


def test_a_diversity_other_than_defocus():
    added = (0, 0, 0, 0, 0.3, 0), (0, 0, 0, 0, 0, 0.3)
    star = replace(STAR, planes=(0, 0), added=added)
    result = solve(star.operator(diversity=WAVELENGTH * np.array(added)), star.frames)
    assert result.converged and miss(result, star) < 2e-3


def test_units_do_not_matter(plain):
    lengths = (1e6 * value for value in (STAR.distances, WAVELENGTH, STAR.pixel_size))
    result = solve(PointSpread((48, 48), *lengths, STAR.na), 1e-8 * STAR.frames)
    assert relative_error(1e4 * result.x, plain.x) < 1e-3


def test_bad_pixels_and_a_missing_frame_do_no_harm():
    star = replace(STAR, planes=FIVE)
    y, mask = np.minimum(star.frames, 3e4), np.arange(48) != 20
    y[1], y[0, 10, 30], y[4, 25, 25] = np.nan, 2e4, 2.5e4
    y[..., 20] = -1e4
    result = solve(star.operator(), y, mask=np.broadcast_to(mask, y.shape), saturation=3e4)
    assert result.converged and miss(result, star) < 2e-3
    assert not result.used[0, 10, 30] and not result.used[4, 25, 25]
    assert relative_error(result.predicted[1], star.clean[1] + star.background) < 0.01


@pytest.mark.parametrize("names", [[], ["gains"], ["na", "distances"], sorted({*GROUPS.values()})])
def test_a_list_frees_exactly_those_and_does_no_harm(names):
    result = solve(STAR.operator(), STAR.frames, refine=names)
    assert set(result.calibration) == set(names) and result.converged
    assert miss(result, STAR) < 1.5e-3
    for name, value in STAR.operator().parameters.items():
        assert name in names or np.allclose(result.operator.parameters[name], value, 1e-12, 0)


@pytest.mark.parametrize("order", [(0, 3, 2, 1, 4), (0, 2, 1, 3, 4), (4, 0, 1, 2, 3)])
def test_shuffled_frames_do_not_converge(order):
    star = replace(STAR, planes=FIVE, rms=0.1)
    result = solve(star.operator(), star.frames[list(order)])
    assert result.status == Status.STALLED and result.error_estimate > 0.1


def test_one_frame_is_ambiguous_and_noise_is_no_signal():
    star = replace(STAR, planes=(1,))
    assert solve(star.operator(), star.frames).status == Status.AMBIGUOUS
    dark = np.random.default_rng(0).poisson(50, STAR.frames.shape)
    assert solve(STAR.operator(), dark).status == Status.NO_SIGNAL


def test_each_stack_of_a_batch_has_its_own_pupil_and_shifts():
    stars = [replace(STAR, seed=seed, wander=1) for seed in (1, 2)]
    result = solve(STAR.operator(), [star.frames for star in stars])
    assert result.converged.all()
    assert max(miss(result, star, x) for star, x in zip(stars, result.x, strict=True)) < 2e-3


def test_a_solve_can_be_watched_stopped_and_resumed(tmp_path, plain):
    A, seen = STAR.operator(), []
    stopped = solve(
        A, STAR.frames, callback=lambda s: seen.append(s.x) or len(seen) == 3, checkpoint=tmp_path
    )
    assert stopped.status == Status.MAX_ITER and stopped.iterations == 3
    assert seen[-1].shape == A.input_shape
    assert solve(A, STAR.frames, max_iter=0).status == Status.MAX_ITER
    for _ in range(2):  # the second finds it done
        resumed = solve(A, STAR.frames, checkpoint=tmp_path)
        assert resumed.converged and miss(resumed, STAR) < 1e-3
    assert solve(A, STAR.frames, init=plain.x).iterations < plain.iterations


def test_what_the_search_cannot_do_is_refused():
    with pytest.raises(InputError, match="starts of its own"):
        solve(STAR.operator(), STAR.frames, init="random")
    with pytest.raises(InputError, match="only by method='auto'"):
        solve(STAR.operator(), STAR.frames, method="lbfgs", refine=["gains"])


def test_the_command_line_saves_and_prints_the_wavefront(tmp_path, monkeypatch, capsys, plain):
    monkeypatch.chdir(tmp_path)
    np.save("y.npy", STAR.frames)
    np.save("z.npy", STAR.distances)
    optics = f"wavelength={WAVELENGTH}m pixel_size={STAR.pixel_size}m na=0.1"
    optics += ' distances={file="z.npy",unit="m"}'
    flags = [f"--set=instrument.{pair}" for pair in optics.split()]
    assert main(["solve", "y.npy", "--kind=point-spread", *flags, "--json", "-o", "w.npz"]) == 0
    printed, saved = json.loads(capsys.readouterr().out), load_result("w.npz").operator.parameters
    assert_allclose(printed["zernikes"], plain.operator.zernikes(plain.x), atol=1e-10)
    assert_allclose(saved["wavefront"], plain.operator.wavefront(plain.x), atol=1e-9)
    assert printed["strehl"] == saved["strehl"] and len(printed["zernike_errors"]) == 37


@pytest.mark.skipif(not datasets.FOLDER.exists(), reason="the laboratory data are absent")
def test_a_measured_bead_predicts_held_out_planes_with_a_smooth_wavefront():
    check = validate(*datasets.bead(), by="frame", hold_out=[2, 7, 12, 17, 22])
    assert check.r.min() >= 0.975 and check.result.converged
    found, x = check.result.operator, check.result.x
    smooth = np.linalg.norm(found.zernikes(x, 66)[3:])
    assert smooth > 0.95 * found.rms(x)
