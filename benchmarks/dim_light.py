"""Photographs of 128 × 128 behind four masks, in dim light, beside a plug-and-play loop.

The loop takes 30 gradient steps on the Poisson likelihood, each followed by the same denoiser. Its
step and the denoiser's strength are tuned against the truth, for each photograph. Each cell gives
the range over six of scikit-image's photographs.
"""

from functools import cache, partial

import numpy as np
from scipy import fft
from skimage import color, data, restoration, transform

from phaseless import priors, relative_error, solve
from phaseless.operators import CodedDiffraction

COLUMNS = ("work", "dB above the loop", "their mean", "calls", "brightness", "estimate / error")
SIDE = 128
PHOTOGRAPHS = (
    data.immunohistochemistry,
    data.microaneurysms,
    lambda: data.stereo_motorcycle()[0],
    data.camera,
    data.astronaut,
    data.coins,
)
DENOISERS = {
    "non-local means": lambda x, s: restoration.denoise_nl_means(x, 5, 4, h=0.6 * s, sigma=s),
    "wavelets": lambda x, s: restoration.denoise_wavelet(x, s, "db2", rescale_sigma=False),
    "Chambolle's total variation": lambda x, s: restoration.denoise_tv_chambolle(x, s),
}


def rows(options):
    for photons in (2, 20):
        for name in DENOISERS:
            yield f"{photons} photons, {name}", partial(compared, photons, name)
        own = partial(compared, photons, name, priors.TotalVariation())
        yield f"{photons} photons, `TotalVariation()`", own


def measured(index, photons):
    picture = PHOTOGRAPHS[index]()
    grey = color.rgb2gray(picture) if picture.ndim == 3 else picture / 255
    x = transform.resize(grey[: min(grey.shape), : min(grey.shape)], (SIDE, SIDE))
    x *= np.sqrt(photons / np.mean(x**2))
    rng = np.random.default_rng([index, photons])
    masks = np.exp(2j * np.pi * rng.random((4, SIDE, SIDE)))
    return x, masks, rng.poisson(abs(fft.fft2(masks * x, norm="ortho")) ** 2)


def plug_and_play(masks, y, denoiser, step, strength, floor=0.15):
    masks, y = masks.astype("c8"), y.astype("f4")
    x = np.full(masks.shape[1:], np.sqrt(y.mean()))
    for _ in range(30):
        u = fft.fft2(masks * x, norm="ortho")
        pull = fft.ifft2(u * (1 - (y + floor) / (abs(u) ** 2 + floor)), norm="ortho")
        x = np.maximum(denoiser(x - step * (masks.conj() * pull).real.mean(axis=0), strength), 0)
    return x


@cache
def tuned_error(index, photons, name):
    x, masks, y = measured(index, photons)
    return min(
        relative_error(plug_and_play(masks, y, DENOISERS[name], step, step**0.8 * strength), x)
        for step in (0.35, 0.6)
        for strength in 0.15 * 1.2 ** np.arange(8)
    )


def compared(photons, name, prior=None):
    figures = []
    for index in range(len(PHOTOGRAPHS)):
        (x, masks, y), calls = measured(index, photons), []

        def counted(picture, sigma, calls=calls):
            calls.append(sigma)
            return DENOISERS[name](picture, sigma)

        used = prior or priors.Denoiser(counted)
        result = solve(CodedDiffraction(masks), y, domain="nonnegative", prior=used)
        error = result.error(x)
        gain = 20 * np.log10(tuned_error(index, photons, name) / error)
        figures.append(
            (gain, len(calls), result.x.mean() / x.mean(), result.error_estimate / error)
        )
    formats = "+.2f", ".0f", ".3f", ".2f"
    spans = [
        f"{v.min():{f}} to {v.max():{f}}"
        for v, f in zip(np.transpose(figures), formats, strict=True)
    ]
    return spans[0], f"{np.mean(figures, axis=0)[0]:+.2f}", "" if prior else spans[1], *spans[2:]
