"""Small problems on which a plain descent often fails. Each returns A, y, x and options."""

from functools import partial

import numpy as np

from benchmarks.structure import modes, sparse
from phaseless import Operator, operators, priors, simulate


def gaussian(rng, n, low, high, kind=None):
    """With so many equations for each real unknown."""
    domain = rng.choice(["real", "complex"]) if kind is None else "complex"
    m = round(rng.uniform(low, high) * n * (1 + (domain == "complex")))
    return simulate.matrix(m, n, kind or domain, rng), simulate.signal(n, domain, rng)


def counts(rng, y, photons):
    return rng.poisson(y * photons / y.mean()) * (y.mean() / photons) if photons else y


def noisy(rng, n=30, low=1.5, high=4):
    A, x = gaussian(rng, n, low, high)
    return A, counts(rng, abs(A @ x) ** 2, 10 ** rng.uniform(1, 4)), x, {}


def scarce(rng):
    A, x = gaussian(rng, 100, 1.05, 1.4)
    return A, abs(A @ x) ** 2, x, {}


def outliers(rng, kind=None, most=0.3):
    A, x = gaussian(rng, 50, 4, 8, kind)
    y = abs(A @ x) ** 2
    wild = rng.random(len(y)) * y.max() * rng.choice([1, 100])
    return A, np.where(rng.random(len(y)) < rng.uniform(0.02, most), wild, y), x, {}


def background(rng, spread=1):
    A, x = gaussian(rng, 40, 2.5, 5)
    A = A * np.geomspace(1, spread, len(A))[:, None]
    y = abs(A @ x) ** 2
    return A, counts(rng, y + y.mean() * 10 ** rng.uniform(-1, 2), 1e6), x, {}


def patterns(rng):
    A, x = gaussian(rng, 50, 2, 5, rng.choice(["binary", "sign", "real"]))
    x = x.real + rng.choice([0, 1.5]) + 1j * x.imag * rng.choice([0, 0.03, 0.2, 1])
    return A, counts(rng, abs(A @ x) ** 2, rng.choice([0, 300, 1e4])), x, {}


def two_parts(rng):
    """A complex x, which few real rows see as two modes."""
    A, x = gaussian(rng, 40, 1.2, 2.2, rng.choice(["binary", "real"]))
    x = x.real + 1j * x.imag * rng.choice([0, 0.05, 0.2, 1])
    return A, counts(rng, abs(A @ x) ** 2, rng.choice([0, 1e3, 1e5])), x, {"domain": "complex"}


def ill_conditioned(rng):
    A, x = gaussian(rng, 200, 2, 4)
    axes = np.linalg.qr(simulate.matrix(200, 200, "real", rng))[0]
    A = (A * np.geomspace(1, 10 ** rng.uniform(0.2, 2), 200)) @ axes
    B = Operator.from_functions(lambda v: A @ v, lambda u: A.conj().T @ u, 200, len(A))
    return rng.choice([None, B]) or A, abs(A @ x) ** 2, x, {}


def ambiguous(rng):
    """Two halves that share no row, or a plain Fourier transform."""
    A, x = gaussian(rng, 20, 4, 6)
    if rng.random() < 0.5:
        A[::2, :10] = A[1::2, 10:] = 0
    else:
        A, x = np.fft.fft(np.eye(20), 100, axis=0), simulate.signal(20, rng=rng)
    return A, counts(rng, abs(A @ x) ** 2, rng.choice([0, 1e4])), x, {}


def miscalibrated(rng):
    A, x = gaussian(rng, 20, 20, 40)
    return A, abs(A @ x * np.exp(0.1 * (A[:, 0].real ** 2 - 1))) ** 2, x, {}


def dim(rng):
    A, x = gaussian(rng, 30, 20, 40)
    return A, counts(rng, abs(A @ x) ** 2, rng.uniform(0.5, 3)), x, {"noise": "poisson"}


def noisy_sparse(rng):
    A, y, x, options = sparse("real", 10, int(rng.integers(40, 120)), rng=rng)
    return A, counts(rng, y, rng.choice([0, 30])), x, options


def specimen(rng, shape):
    picture = np.roll(simulate.photograph(shape), rng.integers(0, 20, 2), (0, 1))
    return (0.5 + 0.5 * picture) * np.exp(1j * picture[::-1])


def scan(rng, blind=False):
    radius = np.hypot(*np.mgrid[-8:8, -8:8])
    places = 3 * np.indices((7, 7)).reshape(2, -1).T + rng.random((49, 2))
    true = operators.Ptychography((16, 16), places, 1, np.exp(-(radius**2) * (0.04 - 0.01j)))
    x = specimen(rng, true.input_shape)
    A = operators.Ptychography((16, 16), places) if blind else true
    return A, counts(rng, true.intensity(x), rng.choice([0, 1e3])), x, {"tol": 1e-5}


def planes(rng):
    A = operators.Multiplane((32, 32), [0, 4, -9, 15, -24], 0.5, 1)
    x = specimen(rng, A.input_shape)
    return A, counts(rng, A.intensity(x), 10 ** rng.uniform(2, 5)), x, {}


def modulus(rng):
    A, x = operators.OversampledFourier((32, 32)), simulate.signal((16, 16), "nonnegative", rng)
    return A, A.intensity(x), x, {}


def smooth(rng):
    A, x = operators.CodedDiffraction.random((32, 32), 1, rng), abs(specimen(rng, (32, 32)))
    options = {"domain": "nonnegative", "prior": priors.TotalVariation()}
    return A, counts(rng, A.intensity(x), 300), x, options


def distance(rng):
    import torch

    masks = torch.asarray(operators.CodedDiffraction.random(128, 8, rng).masks)
    phase = -1.5j * torch.fft.fftfreq(128, dtype=torch.float64) ** 2

    def camera(x, z):
        return torch.fft.ifft(torch.fft.fft(masks * x) * torch.exp(z * phase))

    true, x = operators.Differentiable(camera, 128, {"z": 300}), simulate.signal(128, rng=rng)
    return true.replace(z=300 * rng.uniform(0.9, 1.1, ())), true.intensity(x), x, {"refine": "z"}


def gains(rng):
    A, _, x, options = scan(rng)
    y = A.replace(gains=rng.permutation(np.geomspace(0.5, 2, 49))).intensity(x)
    return A, y, x, options | {"refine": "gains"}


def large(rng):
    """Too large to be whitened unasked, and spoilt."""
    A, x = gaussian(rng, 440, 5, 5.5)
    A = A + rng.uniform(0, 0.5) * np.roll(A, 1, axis=1)
    y = abs(A @ x) ** 2
    if rng.random() < 0.5:
        return A, counts(rng, y, rng.uniform(1, 4)), x, {}
    return A, np.where(rng.random(len(y)) < 0.25, y.max() * rng.random(len(y)), y), x, {}


def kerr(rng):
    import torch

    masks = torch.asarray(operators.CodedDiffraction.random(32, 8, rng).masks)
    A = operators.Differentiable(lambda x: torch.fft.fft(masks * x * (1 + abs(x) ** 2 / 9)), 32)
    return A, A.intensity(x := simulate.signal(32, rng=rng)), x, {}


FAMILIES = {
    "few noisy equations": (noisy, 200),
    "tiny": (partial(noisy, n=8, low=2, high=6), 100),
    "scarce": (scarce, 50),
    "outliers": (outliers, 75),
    "outliers behind 0/1 patterns": (partial(outliers, kind="binary", most=0.1), 60),
    "background": (background, 50),
    "background on dim rows": (partial(background, spread=30), 50),
    "real patterns": (patterns, 100),
    "two parts": (two_parts, 75),
    "large": (large, 12),
    "distance": (distance, 10),
    "gains": (gains, 6),
    "ill-conditioned": (ill_conditioned, 40),
    "ambiguous": (ambiguous, 30),
    "miscalibrated": (miscalibrated, 20),
    "dim light": (dim, 40),
    "rank": (lambda rng: modes(rng.choice(["real", "complex"]), "auto", rng=rng), 20),
    "sparse": (noisy_sparse, 30),
    "scan": (scan, 6),
    "unknown probe": (partial(scan, blind=True), 6),
    "planes": (planes, 6),
    "modulus": (modulus, 10),
    "total variation": (smooth, 6),
    "not linear": (kerr, 6),
}
"""By name: how to draw one, and the number of trials."""
