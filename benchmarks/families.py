"""The families of problems in the census. Each is drawn from a generator, as A, y, x, options."""

from functools import partial

import numpy as np
from scipy import linalg, ndimage, signal, sparse

from benchmarks.hard_problems import counts, specimen
from phaseless import Operator, operators, priors, simulate

# Matrices, from a generator.


def gaussian(rng, m=256, n=32, kind=None):
    return simulate.matrix(m, n, kind or rng.choice(["real", "complex"]), rng)


def mirrors(rng, m=320, n=32):
    return rng.integers(0, 2, (m, n)) * 1.0


def grey(rng):
    return rng.random((400, 40))


def slow_scan(rng, shuffled=False):
    A = ndimage.gaussian_filter1d(gaussian(rng, 320, 32), rng.uniform(1, 3), axis=0)
    return rng.permutation(A) if shuffled else A


def near_repeats(rng):
    A = np.tile(gaussian(rng, rng.integers(50, 110), 24), (4, 1))
    return A + 0.05 * gaussian(rng, *A.shape, "real")


def thinned(rng, kind=None):
    A = gaussian(rng, 400, 40, kind)
    return sparse.csr_array(A * (rng.random(A.shape) < rng.uniform(0.08, 0.2)))


def banded(rng):
    A = gaussian(rng, 400, 40)
    return A * (abs(np.arange(40) - rng.integers(0, 40, (400, 1))) <= 4)


def circulant(rng):
    return np.vstack([linalg.circulant(row) for row in gaussian(rng, 8, 32)])


def heavy(rng):
    return rng.standard_t(2.5, (320, 32))


def uneven(rng):
    return gaussian(rng) * np.geomspace(1, 30, 256)[:, None] * np.geomspace(1, 5, 32)


def ill_conditioned(rng):
    return simulate.matrix(320, 32, rng.choice(["real", "complex"]), rng, 10 ** rng.uniform(1, 2))


def with_reference(rng):
    return gaussian(rng, kind="complex") + rng.uniform(0.5, 2)


def half_real(rng):
    """Only a few rows tell x from its conjugate."""
    A = gaussian(rng, 320, 24, "complex")
    return A.real + 1j * A.imag * (np.arange(320) < rng.choice([0, 20, 80]))[:, None]


def two_blocks(rng):
    """Only a few rows, or none, see both halves of x."""
    A = gaussian(rng, 320, 24)
    links = rng.choice([0, 10, 40])
    A[links::2, :12] = A[links + 1 :: 2, 12:] = 0
    return A


def fourier(rng):
    return np.fft.fft(np.eye(12), 96, axis=0)


def windows(rng):
    piece = np.fft.fft(np.diag(np.hamming(16)), 32, axis=0)
    return np.vstack([np.pad(piece, ((0, 0), (at, 32 - at))) for at in range(0, 33, 4)])


def functions(rng):
    A = gaussian(rng)
    return Operator.from_functions(lambda v: A @ v, lambda u: A.conj().T @ u, 32, 256)


def masks(rng, shape=(16, 16), count=8):
    return operators.CodedDiffraction.random(shape, count, rng)


def stencils(rng):
    return operators.CodedDiffraction(rng.integers(0, 2, (10, 12, 12)) * 1.0)


def kernels(rng):
    return operators.Convolution(simulate.signal((8, 64), rng=rng))


def stacked(rng):
    return operators.Stacked(masks(rng, 64, 4), gaussian(rng, 256, 64, "complex"))


def composed(rng):
    return operators.Composed(masks(rng, 64), gaussian(rng, 64, 24, "complex"))


# Signals, from a generator and the operator.


def alike(rng, A):
    """Gaussian, and complex if A is."""
    return simulate.signal(A.input_shape, "complex" if A.is_complex else "real", rng)


def speckle(rng, A):
    return simulate.signal(A.input_shape, rng=rng)


def grey_levels(rng, A):
    return 0.2 + rng.random(A.input_shape)


def phase_object(rng, A):
    return np.exp(1j * 10 ** rng.uniform(-2, 0) * rng.standard_normal(A.input_shape))


def spikes(rng, A, k=5):
    return alike(rng, A) * (rng.permutation(A.shape[1]) < k).reshape(A.input_shape)


def decaying(rng, A):
    return alike(rng, A) * (1 + rng.permutation(A.shape[1])) ** -rng.uniform(1.2, 2)


def with_a_gap(rng, A):
    places = np.arange(A.shape[1]) / A.shape[1]
    return alike(rng, A) * (abs(places - 0.5) > rng.uniform(0.02, 0.2))


def steps(rng, A):
    return np.repeat(rng.random(8) + 0.2, A.shape[1] // 8)


def picture(rng, A):
    return abs(specimen(rng, A.input_shape))


# Detectors, from a generator and the intensities.


def usual(rng, y):
    """Exact data in double or single precision, photon counts, or even noise."""
    kind = rng.integers(5)
    if kind < 2:
        return y.astype([float, np.float32][kind])
    return noisy(rng, y)


def noisy(rng, y):
    if rng.random() < 0.3:
        return y + y.mean() * 10 ** rng.uniform(-3, -1.3) * rng.standard_normal(y.shape)
    return counts(rng, y, 10 ** rng.uniform(2, 4))


def single_photons(rng, y):
    return counts(rng, y, 10 ** rng.uniform(-1.3, 0))


def camera(rng, y):
    """Whole numbers, with several to a photon, over an offset."""
    unit, gain = y.mean() / 2000, rng.uniform(1, 8)
    level = gain * rng.poisson(y / unit / gain) + rng.normal(100, 3, y.shape)
    return np.rint(level) * unit


def flickering(rng, y):
    return counts(rng, y * (1 + rng.uniform(0.02, 0.1) * rng.standard_normal(y.shape)), 1e4)


def fading(rng, y):
    return usual(rng, y * np.linspace(*1 + rng.uniform(0.02, 0.2) * np.array([1, -1]), len(y)))


def blurring(rng, y):
    return usual(rng, y + rng.uniform(0.01, 0.1) * (np.roll(y, 1, axis=-1) - y))


def compressing(rng, y):
    return usual(rng, y / (1 + rng.uniform(0.01, 0.1) * y / y.mean()))


def spoiling(rng, y):
    return np.where(rng.random(y.shape) < 0.08, y.max() * rng.random(y.shape), usual(rng, y))


def clipping(rng, y):
    return np.minimum(usual(rng, y), np.quantile(y, 0.93))


def shuffling(rng, y):
    return rng.permutation(usual(rng, y))


def family(matrix=gaussian, x=alike, detector=usual, **options):
    def draw(rng):
        A = matrix(rng)
        truth = x(rng, operators.as_operator(A))
        return A, detector(rng, operators.as_operator(A).intensity(truth)), truth, options

    return draw


def modes(rng, told):
    """Two or three modes, of which the last may be faint. A stated rank is `told` more."""
    A, rank = gaussian(rng, 480, 20), rng.integers(2, 4)
    x = simulate.signal((20, rank), "complex" if A.dtype.kind == "c" else "real", rng)
    x[:, -1] *= 10 ** rng.uniform(-0.5 if told == -1 else -1.3, 0)
    y, stated = usual(rng, np.sum(abs(A @ x) ** 2, axis=1)), told == "auto" or rank + told
    return A, y, x, {"rank": told if stated is True else max(stated, 2)}


def supported(rng, short):
    A = gaussian(rng, 160, 120)
    x = spikes(rng, operators.as_operator(A), 16)
    mask = x != 0
    mask[rng.choice(np.flatnonzero(mask), short)] = False
    return A, usual(rng, abs(A @ x) ** 2), x, {"prior": priors.Support(mask)}


def miscalibrated(rng):
    A = gaussian(rng, 480, 24)
    x = alike(rng, operators.as_operator(A))
    actual = A + rng.uniform(0.01, 0.1) * gaussian(rng, 480, 24, "real")
    return A, usual(rng, abs(actual @ x) ** 2), x, {}


def plane(rng):
    A = simulate.signal((30, 24, 20), rng=rng)
    x = simulate.signal((30, 2), rng=rng) @ simulate.signal((2, 20), rng=rng)
    return A, usual(rng, abs(np.matvec(A, x)) ** 2), x, {"rank": 2}


def spectrogram(rng, pause):
    A = operators.ShortTimeFourier(240, signal.get_window("hann", 32), 8, onesided=True)
    x = rng.standard_normal(240)
    x[100 : 100 + pause] = 0
    return A, usual(rng, A.intensity(x)), x, {}


def pattern(rng):
    A, x = operators.OversampledFourier((24, 24)), rng.random((12, 12)) ** 2
    return A, counts(rng, A.intensity(x), rng.choice([0, 1e5])), x, {"domain": "nonnegative"}


def antennas(rng):
    axis = np.linspace(-0.05, 0.05, 3)
    scene = axis, axis, 0.5 + 2 * axis
    return operators.Metasurface.random(np.linspace(17e9, 27e9, 80), scene, 0.5, rng=rng)


wide = partial(gaussian, m=140, n=200)
tall = partial(gaussian, m=8000, n=8)
smooth = priors.TotalVariation()
blur = priors.Denoiser(lambda x, sigma: x + min(8 * sigma, 1) * (ndimage.median_filter(x, 3) - x))

FAMILIES = {
    "Gaussian": family(),
    "Gaussian, few rows": family(lambda rng: gaussian(rng, rng.integers(60, 130))),
    "Gaussian, six unknowns": family(partial(gaussian, m=60, n=6)),
    "±1 patterns": family(partial(gaussian, kind="sign")),
    "phase patterns": family(partial(gaussian, kind="phase")),
    "±1 patterns, complex x": family(partial(gaussian, m=400, kind="sign"), speckle),
    "0/1 patterns, complex x": family(mirrors, speckle),
    "0/1 patterns, x said to be real": family(mirrors, grey_levels, domain="real"),
    "heavy-tailed entries": family(heavy),
    "uneven rows and columns": family(uneven),
    "ill-conditioned": family(ill_conditioned),
    "entries with a mean": family(with_reference),
    "rows like their neighbours": family(slow_scan),
    "the same, shuffled": family(partial(slow_scan, shuffled=True)),
    "rows nearly repeated": family(near_repeats),
    "sparse A": family(thinned),
    "sparse A, sparse x": family(thinned, partial(spikes, k=20)),
    "banded": family(banded),
    "banded, x with a gap": family(banded, with_a_gap),
    "circulant blocks": family(circulant),
    "few complex rows": family(half_real),
    "two blocks": family(two_blocks),
    "a plain Fourier matrix": family(fourier),
    "a spectrogram as a matrix": family(windows),
    "functions": family(functions),
    "masks": family(masks),
    "three masks": family(partial(masks, count=3)),
    "0/1 masks": family(stencils),
    "convolution": family(kernels),
    "stacked": family(stacked),
    "composed": family(composed),
    "metasurface": family(antennas),
    "spectrogram": partial(spectrogram, pause=0),
    "spectrogram with a pause": partial(spectrogram, pause=50),
    "Fourier modulus": pattern,
    "single photons": family(tall, detector=single_photons),
    "a camera's gain and offset": family(detector=camera),
    "flicker": family(partial(gaussian, m=800), detector=flickering),
    "a fading source": family(partial(gaussian, m=400), detector=fading),
    "crosstalk": family(detector=blurring),
    "a detector that is not linear": family(partial(gaussian, m=400), detector=compressing),
    "outliers": family(detector=spoiling),
    "clipping": family(detector=clipping),
    "y in another order": family(detector=shuffling),
    "A a little off": miscalibrated,
    "sparse x": family(wide, spikes, prior=priors.Sparse()),
    "sparse x, k too small": family(wide, spikes, prior=priors.Sparse(4)),
    "sparse x, k too large": family(wide, spikes, prior=priors.Sparse(8)),
    "x only roughly sparse": family(wide, decaying, prior=priors.Sparse()),
    "a dense x said to be sparse": family(prior=priors.Sparse(24)),
    "support": partial(supported, short=0),
    "support too small": partial(supported, short=1),
    "total variation": family(partial(gaussian, m=128, n=64), steps, prior=smooth, domain="real"),
    "total variation, 0/1 patterns": family(
        partial(mirrors, m=128, n=64), steps, noisy, prior=smooth, domain="real"
    ),
    "total variation, rough x": family(detector=noisy, prior=smooth),
    "a denoiser": family(partial(masks, count=2), picture, noisy, prior=blur, domain="real"),
    "nonnegative": family(x=grey_levels, domain="nonnegative"),
    "x said to be real": family(
        partial(gaussian, m=400, kind="complex"), phase_object, domain="real"
    ),
    "rank as stated": partial(modes, told=0),
    "rank too low": partial(modes, told=-1),
    "rank too high": partial(modes, told=1),
    "a shared subspace": plane,
}

HIDING = {
    "0/1 patterns, phase object": family(mirrors, phase_object),
    "0/1 patterns, real x": family(mirrors, grey_levels),
    "grey patterns, phase object": family(grey, phase_object),
    "rank='auto'": partial(modes, told="auto"),
}
"""The data may hide a part of x, which the estimate covers whether or not it is there."""

AMBIGUOUS = "two blocks", "banded, x with a gap", "spectrogram with a pause"
"""The sign of a part may be free. To refuse an x that has guessed it is no false reject."""
