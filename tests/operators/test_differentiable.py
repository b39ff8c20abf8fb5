"""A user's PyTorch function as the forward model."""

import numpy as np
import pytest
import torch
from models import MASKS, MODELS, specimen
from problems import assert_recovers, failed

from phaseless import InputError, Operator, Status, load_result, priors, simulate, solve
from phaseless.operators import CodedDiffraction, Differentiable

CODES = torch.asarray(CodedDiffraction.random((16, 16), 8, rng=0).masks)
SQUARES = sum(f**2 for f in torch.meshgrid(*[torch.fft.fftfreq(16).double()] * 2, indexing="ij"))


def propagated(x, z, wavelength=0.5):
    transfer = torch.exp(-1j * np.pi * wavelength * z * SQUARES)
    return torch.fft.ifft2(torch.fft.fft2(CODES * x) * transfer)


def at(z, function=propagated):
    return Differentiable(function, (16, 16), {"z": z})


@pytest.mark.parametrize(("z", "off"), [(40, 1.05), (300, 0.95)])
@pytest.mark.parametrize("unit", [1, 1e-6])
def test_a_distance_is_found_with_x_in_any_unit(z, off, unit):
    x = simulate.signal((16, 16), rng=1) / unit
    A = at(z * off * unit, lambda x, z: propagated(x, z / unit))
    result = assert_recovers(A, at(z).intensity(x), x, 1e-8, refine=["z"])
    assert result.operator.parameters["z"] == pytest.approx(z * unit, rel=1e-8)
    np.testing.assert_allclose(result.predicted, at(z).intensity(x), rtol=1e-4)


@pytest.mark.parametrize(
    "options",
    [{}, {"noise": "poisson"}, {"prior": priors.TotalVariation()}, {"method": "lbfgs"}],
)
def test_a_parameter_is_fitted_under_any_likelihood_prior_or_method(options):
    x = 30 + 30 * simulate.photograph((16, 16)) + 0j
    y = simulate.measure(at(40), x, gain=1, rng=0)
    result = assert_recovers(at(41), y, x, 0.02, refine="z", **options)
    assert result.operator.parameters["z"] == pytest.approx(40, rel=2e-3)


def test_a_fitted_parameter_is_saved_and_resumed(tmp_path):
    x = simulate.signal((16, 16), rng=1)
    y, options = at(40).intensity(x), {"refine": "z", "checkpoint": tmp_path / "run"}
    failed(at(42), y, callback=lambda step: step.iteration == 18, **options)
    result = assert_recovers(at(42), y, x, 1e-8, **options)
    result.save(tmp_path / "x.npz")
    assert load_result(tmp_path / "x.npz").operator.parameters["z"] == pytest.approx(40)
    with pytest.raises(InputError, match="another A"):
        solve(at(42, lambda x, z: propagated(x, z, 0.6)), y, **options)


def test_single_precision():
    A = Differentiable(lambda x: torch.fft.fft2(CODES.cfloat() * x.cfloat()), (16, 16))
    x = simulate.signal((16, 16), rng=1)
    assert_recovers(A, A.intensity(x), x, 1e-4)


def test_a_batch_behind_a_function_that_is_not_linear():
    A = Differentiable(lambda x: torch.fft.fft2(CODES * x * (1 + 0.1 * abs(x) ** 2)), (16, 16))
    x = simulate.signal((2, 16, 16), rng=1)
    assert_recovers(A, A.intensity(x), x, 1e-8)


def test_a_symmetry_of_the_model_is_named():
    A = MODELS["square"]()
    x = simulate.signal(A.input_shape, rng=1)
    result = failed(A, A.intensity(x))
    assert result.status is Status.AMBIGUOUS and "symmetry" in result.message


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x.detach(), "no gradient"),
        (lambda x: 3.0, "must return the field"),
        (lambda x: x @ torch.ones(5), "failed on a tensor of shape"),
    ],
)
def test_a_bad_function(function, cause):
    with pytest.raises(InputError, match=cause):
        Differentiable(function, 4)


def test_a_function_that_is_not_linear_is_sent_here():
    with pytest.raises(InputError, match="Differentiable"):
        Operator.from_functions(lambda x: MASKS @ x**2, MASKS.adjoint, (6, 7), (8, 6, 7))


def test_the_wrong_adjoint_of_a_subclass_is_named():
    class Forgetful(CodedDiffraction):
        def adjoint_block(self, u, rows, out):
            super().adjoint_block(u.conj(), rows, out)

    with pytest.raises(InputError, match="adjoint"):
        solve(Forgetful(MASKS.masks), MASKS.intensity(specimen(MASKS)))
