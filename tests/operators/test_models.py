"""What every forward model must do, alone, stacked or composed."""

import numpy as np
import pytest
from models import MODELS, planes, scan, specimen, two_modes
from problems import assert_recovers, failed

from phaseless import InputError, initializers, methods, priors, solve
from phaseless.arrays import gaussian
from phaseless.operators import Composed, Stacked

every_model = pytest.mark.parametrize("name", MODELS)
unfinished = pytest.mark.filterwarnings("ignore::phaseless.ConvergenceWarning")


@every_model
def test_each_pullback_matches_finite_differences(name, rng):
    A = MODELS[name]()
    A = A.replace(**{k: v + 0.1 * rng.random(v.shape) * (v != 0) for k, v in A.parameters.items()})
    A = A.replace(**{k: v + rng.random(v.shape) for k, v in A.parameters.items() if not v.any()})
    values = {"x": specimen(A).reshape(1, -1).astype(A.dtype), **A.parameters}

    def linearized(x, **parameters):
        return A.replace(**parameters).linearize(x, slice(0, A.shape[0]), A.parameters)

    u, pullback = linearized(**values)
    np.testing.assert_allclose((abs(u) ** 2).sum(axis=0), A.intensity(specimen(A)).ravel())
    v = gaussian(rng, u.shape, u.dtype)
    pullback(v.copy(), gradients := {key: np.zeros_like(value) for key, value in values.items()})
    for key, value in values.items():
        kind = float if key == "x" and A.takes_real else value.dtype
        step = 1e-6 * gaussian(rng, value.shape, kind) * (value != 0)  # a pupil keeps its aperture
        ahead, behind = (linearized(**values | {key: value + s * step})[0] for s in (1, -1))
        change = np.vdot(v, ahead - behind).real / 2
        assert np.vdot(gradients[key], step).real == pytest.approx(change, rel=1e-5), key


@pytest.mark.parametrize("name", ["stacked scans", "composed scan", "function"])
def test_a_combination_is_solved(name):
    x = specimen(A := MODELS[name]())
    assert_recovers(A, A.intensity(x), x, 1e-6, tol=1e-8)


def test_a_phase_is_found_but_for_a_constant():
    x = specimen(A := MODELS["phase object"]())
    result = failed(A, A.intensity(x))
    assert "symmetry" in result.message and np.ptp(result.x - x) < 1e-8


def test_stacking_keeps_the_modes_of_each_part():
    x, parts = specimen(scan()), (two_modes(), scan())
    np.testing.assert_allclose(
        Stacked(*parts).intensity(x), np.concatenate([part.intensity(x) for part in parts])
    )


def test_stacked_microscopes_declare_the_energy_of_pixels():
    A = Stacked(planes((0, 4)), planes((-9, 15)))
    energy, true = A.column_energy(np.ones(1)), (abs(A.to_matrix()) ** 2).sum(axis=0)
    assert np.ptp(energy) == 0 and energy.mean() == pytest.approx(true.mean(), rel=0.05)


def test_composing_finds_an_unknown_probe():
    radius, doubled = np.hypot(*np.mgrid[-4:4, -4:5]), 2 * np.eye(scan().shape[1])
    true = Composed(scan(np.exp(-((radius / 3) ** 2) + 0.05j * radius**2)), doubled)
    x = specimen(true)
    result = assert_recovers(Composed(scan(None), doubled), true.intensity(x), x, 1e-4, tol=1e-6)
    found, probe = (abs(A.parameters["probe"]) for A in (result.operator, true))
    np.testing.assert_allclose(found / found.max(), probe, atol=1e-4)


def test_a_callback_sees_the_parameters():
    given, seen = scan(), []
    true = given.replace(gains=np.geomspace(0.7, 1 / 0.7, 25))

    def watch(step):
        seen.append((step.x.shape, step.parameters["gains"]))

    result = solve(given, true.intensity(specimen(true)), refine="gains", tol=1e-6, callback=watch)
    assert len(seen) == result.iterations and {shape for shape, _ in seen} == {true.input_shape}
    assert (seen[0][1] == 1).all()
    np.testing.assert_allclose(seen[-1][1], true.parameters["gains"], rtol=1e-4)


class Bounded(priors.Prior):
    def prox(self, x, step):
        return x / np.maximum(abs(x) / 2, 1)


CHOICES = [
    *({"init": name} for name in initializers.STARTS),
    *({"method": name} for name in methods.ALL_METHODS),
    *({"prior": prior} for prior in (priors.Sparse(), priors.TotalVariation(), Bounded())),
    {"prior": priors.Denoiser(lambda x, sigma: 0.99 * x)},
    {"prior": priors.Support()},
    {"noise": "poisson"},
]


@unfinished
@pytest.mark.parametrize("name", [*MODELS, "unknown probe"])
def test_any_choice_runs_within_its_steps_or_is_refused(name, rng):
    true = MODELS.get(name, two_modes)()
    A = true if name in MODELS else scan(None, modes=2)
    y, ran = rng.poisson(1000 * true.intensity(specimen(true))) / 1000, 0
    for choice in CHOICES:
        steps = []
        try:
            result = solve(A, y, max_iter=4, callback=steps.append, **choice)
        except InputError:
            assert not steps, choice
            continue
        noise = [value for value in vars(result.noise).values() if value is not None]
        assert result.iterations <= 4 and np.isfinite(result.x).all(), choice
        assert all(np.isfinite(value).all() for value in (*noise, result.residual)), choice
        ran += 1
    assert ran >= 15
