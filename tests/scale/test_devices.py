"""The device path, on the array libraries that need no GPU."""

import array_api_strict as strict
import numpy as np
import pytest
import scipy.sparse
import torch
from problems import assert_recovers, gaussian
from scipy.signal import get_window

from phaseless import (
    InputError,
    arrays,
    methods,
    operators,
    priors,
    relative_error,
    simulate,
    solve,
    validate,
)
from phaseless.solve import unjudged

RADIUS = np.hypot(*np.mgrid[-8:8, -8:8])
PROBE = np.exp(-((RADIUS / 7) ** 2) + 1j * simulate.signal((16, 16), "real", rng=0))
SCAN = 4 * np.indices((5, 5)).reshape(2, -1).T + 2 * np.random.default_rng(1).random((25, 2))
LEDS = operators.FourierPtychography.led_illumination((7, 7), pitch=4, height=80)
MASKS = operators.CodedDiffraction.random((6, 7), 8, rng=2).masks
GRID = [-0.02, 0, 0.02]

OPERATORS = {
    "real": lambda: operators.Dense(simulate.matrix(300, 30, "real", rng=1)),
    "boolean": lambda: operators.Dense(simulate.matrix(400, 30, "binary", rng=1)),
    "complex": lambda: operators.Dense(simulate.matrix(300, 30, rng=1)),
    "coded": lambda: operators.CodedDiffraction(MASKS, centered=True),
    "convolution": lambda: operators.Convolution(simulate.signal((8, 5, 7), rng=7)),
    "real convolution": lambda: operators.Convolution(simulate.signal((10, 600), "real", rng=7)),
    "stacked": lambda: operators.Stacked(*map(operators.CodedDiffraction, (MASKS[:3], MASKS[3:]))),
    "composed": lambda: operators.Composed(operators.CodedDiffraction(MASKS), np.eye(42)[:, :30]),
    "multiplane": lambda: operators.Multiplane((12, 13), [0, 6, -12, 20, -30], 0.5, 1),
    "microscope": lambda: operators.FourierPtychography((19, 20), LEDS, 0.5, 1.6, 0.1),
    "far field": lambda: operators.Ptychography((16, 16), SCAN, probe=[PROBE, 0.3 * PROBE.T]),
    "near field": lambda: operators.Ptychography((16, 16), SCAN, 1, PROBE, 12, 0.5),
    "modulus": lambda: operators.OversampledFourier((24, 22)),
    "spectrogram": lambda: operators.ShortTimeFourier(80, get_window("hann", 32), 8),
    "metasurface": lambda: operators.Metasurface.random(
        np.linspace(18e9, 26e9, 31), (GRID, GRID, [0.4]), 0.5, rng=0
    ),
}


@pytest.fixture
def downloads(monkeypatch):
    sizes, download = [], arrays._transfer

    def counted(value):
        sizes.append((array := download(value)).size)
        return array

    monkeypatch.setattr(arrays, "_transfer", counted)
    monkeypatch.setattr("phaseless.conditioning.prepared._LARGEST_EXPANSION", 0)
    return sizes


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize("library", ["torch", "strict"])
def test_every_operator_gives_numpys_answer(name, library, downloads):
    A = OPERATORS[name]()
    picture = simulate.photograph((A.input_shape[0], A.shape[1] // A.input_shape[0])).reshape(
        A.input_shape
    )
    x = (
        (0.5 + picture) * np.exp(1j * picture[::-1])
        if A.is_complex
        else simulate.signal(A.input_shape, "real", 3)
    )
    y = A.intensity(x)
    given, options = (
        (torch.asarray(y), {"device": "torch:cpu"})
        if library == "torch"
        else (strict.asarray(y), {})
    )
    result = assert_recovers(A, given, x, 1e-5, tol=1e-6, **options)
    assert type(result.x) is type(result.predicted) is type(given) and len(downloads) > 10
    assert result.error(solve(A, y, tol=1e-6).x) < 1e-5


def test_x_stays_on_the_device_while_it_is_fitted(downloads):
    A, x, y = gaussian(m=900, n=150)
    result = assert_recovers(A, y, x, 1e-9, device="torch:cpu", init=x + 0.3)
    assert result.iterations > 20 and sum(size >= len(x) for size in downloads) <= 8


@pytest.mark.parametrize("name", [k for k, method in methods.METHODS.items() if method.portable])
@pytest.mark.parametrize("library", ["torch", "strict"])
def test_a_method_takes_the_same_steps_on_a_device(name, library, domain, downloads, rng):
    A, x, y = gaussian(domain, batch=(2,))
    options = {"method": name, "init": x + 0.2, "mask": rng.random(400) < 0.95, "max_iter": 20}
    given = {"device": "torch:cpu", "y": y} if library == "torch" else {"y": strict.asarray(y)}
    found, wanted = (unjudged(A, **options | where) for where in (given, {"y": y}))
    np.testing.assert_allclose(found, wanted, atol=1e-7)
    assert relative_error(found, x, axis=0).max() < 0.9 * relative_error(x + 0.2, x, axis=0).max()
    assert downloads.count(x.size) <= 3 + 16 * (name == "prox_linear")  # its norm of A


@pytest.mark.parametrize("kind", ["real", "complex", "sign", "binary"])
@pytest.mark.parametrize("library", [torch, strict, np])
def test_a_large_matrix_stays_on_its_device(kind, library, downloads, monkeypatch):
    monkeypatch.setattr("phaseless.jobs.placement._RESIDENT", 0)
    A = simulate.matrix(2400, 300, kind, rng=1)
    x = simulate.signal(300, "complex" if kind == "complex" else "real", rng=2)
    options = {} if library is strict else {"device": "torch:cpu"}
    assert_recovers(library.asarray(A), library.asarray(abs(A @ x) ** 2), x, 1e-9, **options)
    assert (A.size in downloads) == (kind == "binary")  # which must be whitened


@pytest.mark.parametrize("device", [None, "torch:cpu"])
def test_tensors_with_noise_a_mask_and_a_batch(device, domain, rng):
    A, x, y = gaussian(domain, batch=(20,))
    y = np.minimum(rng.poisson(30 * y + 100), 6000)
    tensors = torch.asarray(A).requires_grad_(), torch.asarray(y)
    mask = torch.arange(400) % 7 > 0
    result = assert_recovers(*tensors, torch.asarray(x * 30**0.5), 0.06, mask=mask, device=device)
    assert isinstance(result.x, torch.Tensor)
    assert result.error(solve(A, y, mask=mask.numpy()).x).max() < 0.01


def test_other_work_on_a_device(compiled):
    A, x, y = gaussian()
    options = {"device": "torch:cpu"}
    for more in ({}, {"method": "twf"}, {"method": "raar"}, {"prior": priors.Sparse()}):
        assert_recovers(A, y, x, 1e-6, **options, **more)
    assert_recovers(scipy.sparse.csr_array(A), torch.asarray(y), x, **options)
    coded, picture = (
        operators.CodedDiffraction(torch.asarray(MASKS)),
        simulate.signal((6, 7), rng=1),
    )
    assert_recovers(coded, coded.intensity(torch.asarray(picture)), picture)
    assert validate(torch.asarray(A), torch.asarray(y)).r > 0.999


@pytest.mark.parametrize("name", [*OPERATORS, "resident"])
def test_single_precision_needs_no_double_on_the_device(name, monkeypatch):
    A = OPERATORS.get(name, OPERATORS["complex"])()
    x = simulate.signal(A.input_shape, "complex" if A.is_complex else "real", 3) / 5 + 1
    where = strict.Device("no_float64")  # which refuses to hold any, as Apple's GPUs do
    y = strict.asarray(A.intensity(x).astype("f"), device=where)
    if name == "resident":
        monkeypatch.setattr("phaseless.jobs.placement._RESIDENT", 0)
        A = strict.asarray(A.matrix.astype("F"), device=where)
    if name == "modulus":
        x = simulate.photograph(A.input_shape)
        y = strict.asarray(A.intensity(x).astype("f"), device=where)
    result = assert_recovers(A, y, x, 2e-3)
    assert result.x.device == result.predicted.device == where
    with pytest.raises(InputError, match="no double precision"):
        solve(A, y, tol=1e-9)


def test_a_device_object_of_pytorchs():
    A, x, y = gaussian()
    assert_recovers(A, y, x, device=torch.device("cpu"))
    with pytest.raises(InputError, match="torch:cuda:99 cannot be used"):
        solve(A, y, device=torch.device("cuda:99"))


@pytest.mark.parametrize(
    ("device", "cause"), [("tpu", "must be 'cpu'"), ("torch:nothing", "cannot be used")]
)
def test_a_bad_device(device, cause):
    A, _, y = gaussian()
    with pytest.raises(InputError, match=cause):
        solve(A, y, device=device)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_a_missing_gpu_says_what_to_install():
    A, _, y = gaussian()
    with pytest.raises(InputError, match="pip install cupy"):
        solve(A, y, device="cuda")
