"""Problems of every kind: each a function from a scale to A, x and the options of `solve`."""

from functools import partial

import numpy as np
import scipy.sparse
from scipy.ndimage import gaussian_filter
from scipy.signal import get_window

from phaseless import Operator, operators, priors, simulate
from phaseless.methods import METHODS, SPARSE_METHODS


def side(usual, scale, power=0.5):
    """Odd, so that no size is a convenient one."""
    return max(int(usual * scale**power), 7) | 1


def matrix(scale, kind="complex", ratio=8, n=700, batch=(), order="C", x_kind=None, **options):
    n = side(n, scale)
    A = np.asarray(simulate.matrix(ratio * n + 1, n, kind, rng=21), order=order)
    x_kind = x_kind or ("complex" if kind == "complex" else "real")
    return A, simulate.signal((n, *batch), x_kind, rng=22), options


def sparse_matrix(scale):
    n, rng = side(10_000, scale, 1), np.random.default_rng(23)
    places = np.repeat(np.arange(8 * n), 30), rng.integers(n, size=240 * n)
    A = scipy.sparse.csr_array((simulate.signal(240 * n, rng=rng), places), (8 * n, n))
    return A, simulate.signal(n, rng=rng), {}


def specimen(A):
    shape = A.input_shape
    picture = simulate.photograph((shape[0], A.shape[1] // shape[0])).reshape(shape)
    return (0.5 + picture) * np.exp(1j * picture[::-1])


def masks(scale, shape=None, count=7, **options):
    A = operators.CodedDiffraction.random(shape or (side(250, scale), side(190, scale)), count, 24)
    return A, specimen(A), options


def functions(scale):
    A, x, _ = masks(scale)
    return Operator.from_functions(A.forward, A.adjoint, A.input_shape, A.output_shape), x, {}


def convolution(scale):
    A = operators.Convolution(simulate.signal((7, side(250, scale), side(190, scale)), rng=25))
    return A, specimen(A), {}


def stacked(scale):
    A = masks(scale)[0]
    A = operators.Stacked(*map(operators.CodedDiffraction, (A.masks[:3], A.masks[3:])))
    return A, specimen(A), {}


def multiplane(scale):
    size = side(100, scale)
    A = operators.Multiplane((size, size), np.linspace(-size, size, 9), 0.5, 1)
    return A, specimen(A), {"tol": 1e-2}


def microscope(scale):
    leds = operators.FourierPtychography.led_illumination((9, 9), 4, 80)
    A = operators.FourierPtychography((side(50, scale),) * 2, leds, 0.5, 1.6, 0.1)
    return A, specimen(A), {}


def scan(scale):
    count, radius = side(13, scale) - 2, np.hypot(*np.mgrid[-22:23, -22:23])
    places = 7 * np.indices((count, count)).reshape(2, -1).T + 3 * np.random.default_rng(26).random(
        (count**2, 2)
    )
    A = operators.Ptychography(
        (45, 45), places, probe=np.exp(-((radius / 13) ** 4) + 0.02j * radius**2)
    )
    return A, specimen(A), {}


def modulus(scale):
    A = operators.OversampledFourier((2 * side(75, scale),) * 2)
    return A, abs(specimen(A)), {"domain": "nonnegative"}


def spectrogram(scale):
    A = operators.ShortTimeFourier(max(side(2000, scale, 1), 65), get_window("hann", 48), 6)
    return A, simulate.signal(A.input_shape, rng=27), {}


def metasurface(scale):
    across = np.arange(size := side(9, scale, 0.25)) * 0.016
    hertz = np.linspace(18e9, 26e9, 3 * size**2 // 2)
    A = operators.Metasurface.random(hertz, (across, across, (0.4, 0.45, 0.5)), 0.5, 4, 28)
    return A, simulate.signal(A.input_shape, rng=29), {}


def spikes(scale, ratio=0.25, **options):
    n = side(3000, scale)
    x = simulate.signal(n, "real", rng=30) * (np.arange(n) % 150 == 0)
    return (
        simulate.matrix(int(ratio * n), n, "real", rng=31),
        x,
        {"prior": priors.Sparse(np.count_nonzero(x) if options else None)} | options,
    )


def smooth(scale):
    A, x, _ = masks(scale, count=1)
    return A, abs(x), {"prior": priors.TotalVariation(), "domain": "nonnegative"}


def denoised(scale):
    A, x, _ = masks(scale, count=2)
    prior = priors.Denoiser(lambda x, sigma: gaussian_filter(x, min(10 * sigma, 1)))
    return A, abs(x), {"prior": prior, "domain": "nonnegative"}


def composed(scale):
    A, x, _ = masks(scale)
    weights = scipy.sparse.diags_array(np.linspace(1, 2, x.size))
    return operators.Composed(A, weights), x.ravel(), {}


def own_matrices(scale):
    A = simulate.signal((side(50, scale, 1), 401, 51), rng=35)
    return operators.MatrixStack(A), simulate.signal((51, len(A)), rng=36), {}


def supported(scale):
    A, x, _ = masks(scale, count=3)
    inside = np.hypot(*np.ix_(*(np.linspace(-1, 1, size) for size in x.shape))) < 0.8
    return A, x * inside, {"prior": priors.Support(inside)}


WORK = {
    "complex 5,609 × 701": matrix,
    "real 8,009 × 1,001": partial(matrix, kind="real", n=1000),
    "real 8,009 × 1,001, Fortran order": partial(matrix, kind="real", n=1000, order="F"),
    "very tall, real 130,001 × 65": partial(matrix, kind="real", ratio=2000, n=64),
    "0/1 patterns, complex x, 5,011 × 501": partial(
        matrix, kind="binary", ratio=10, n=500, x_kind="complex"
    ),
    "3 systems, complex 5,609 × 701": partial(matrix, batch=(3,)),
    "13 systems, complex 5,609 × 701": partial(matrix, batch=(13,)),
    "sparse A, 80,008 × 10,001, 30 a row": sparse_matrix,
    "7 masks, 251 × 191 (primes)": masks,
    "7 masks, as functions": functions,
    "7 masks, stacked": stacked,
    "7 masks, composed with a weight": composed,
    "51 matrices, each 401 × 51": own_matrices,
    "convolution, 7 × 251 × 191": convolution,
    "multiplane, 9 × 101 × 101, to 1e-2": multiplane,
    "Fourier ptychography, 81 × 51 × 51": microscope,
    "ptychography, 121 × 45 × 45": scan,
    "Fourier modulus, 150 × 150": modulus,
    "spectrogram of 2,001 samples": spectrogram,
    "metasurface, 1,936 × 243": metasurface,
    "support, 3 masks": supported,
    "sparse x, 750 × 3,001": spikes,
    "total variation, 1 mask": smooth,
    "a denoiser, 2 masks": denoised,
    "rank 3, complex 6,021 × 301": partial(matrix, ratio=20, n=300, batch=(3,), rank=3),
}


WORK |= {
    f"`{name}`, real 8,009 × 1,001": partial(matrix, kind="real", n=1000, method=name)
    for name in METHODS
}
WORK |= {
    f"`{name}`, 3,001 × 3,001": partial(spikes, ratio=1, method=name) for name in SPARSE_METHODS
}
