"""What the residuals of an estimate say of the noise, and of the estimate.

A sample of them gives the law of the noise. One more look at them all, in strips that stay in
cache, gives the weights, the outliers and the sums.
"""

from typing import NamedTuple

import numpy as np

from phaseless.arrays import TINY, Array, each, norms
from phaseless.likelihoods.fit import Fit
from phaseless.likelihoods.noise_law import Assumptions, Estimate, Strip, find_law, total
from phaseless.likelihoods.variance import field_variance
from phaseless.problems.linear import Problem
from phaseless.runtime.threads import for_each, split_evenly

_STRIP = 1 << 16
_SHOT_DOUBT = 2  # standard deviations


class Reading(NamedTuple):
    fit: Fit
    weight: Array  # for the intensity loss, scaled to the curvature of the amplitude loss
    scatter: Array  # the misfit that this loss has now


def read_residuals(problem: Problem, at: Estimate, power: Array, assumed: Assumptions) -> Reading:
    """Fit the noise model to the intensities `power` of an estimate."""
    k, m = power.shape
    pick = slice(None, None, (m // max(2048, (1 << 16) // k)) | 1)
    sample = Strip(problem, at, power, pick)
    pull = None if at.fitted_with is None else at.fitted_with[:, pick]
    unknowns = at.unknowns or problem.unknowns
    law = find_law(problem, sample, pull, assumed, at.unknowns)
    weight, outlier = np.empty((k, m), np.float32), np.empty((k, m), bool)

    def tally(columns: slice) -> list[Array]:
        whole = pick.step == 1 and columns.stop - columns.start == m
        strip = sample if whole else Strip(problem, at, power, columns)
        inverse, kept = law.inverse(law.shape, strip), strip.kept
        flagged = outlier[:, columns] = law.outliers(strip, inverse, assumed.tol)
        squares = weighted = total(strip.squares * inverse, kept)
        if law.weighting is not law.shape:
            inverse = law.inverse(law.weighting, strip)
            weighted = total(strip.squares * inverse, kept)
        if strip.confidence is not None:
            inverse *= strip.confidence
        trusted = inverse * strip.counted * ~flagged
        active = trusted
        if strip.censored is not None:
            active = trusted + inverse * strip.censored * ~flagged
        weight[:, columns] = active * (strip.exposure**2 / each(law.curvature, active))
        tilted, root = trusted * strip.mean, strip.root * kept
        disowned = np.zeros(k)
        if strip.outlier.any():
            disowned = total(np.log(4 * (abs(strip.gap) + 1)), strip.outlier)
        return [
            *(strip.count, squares, weighted, total(strip.miss * kept, strip.miss), disowned),
            *(total(root, root), total(root), total(trusted), total(trusted, strip.gap)),
            *(total(tilted), total(tilted, strip.mean)),
        ]

    sums = np.sum(for_each(tally, split_evenly(m, k * m // _STRIP)), axis=0)
    (
        count,
        squares,
        weighted,
        missed,
        disowned,
        energy,
        roots,
        trust,
        leaning,
        tilt,
        tilt_squared,
    ) = sums
    freedom, some = np.maximum(count - unknowns, 0.5), np.maximum(count, 1)
    scale, unit_variance = squares / freedom + TINY, weighted / freedom + TINY

    # The score test for a background, of which a change in the scale of x takes up a part.
    evidence = np.maximum(trust - tilt**2 / (tilt_squared + TINY), TINY)
    # A fit leaves dark entries too bright by itself, and one of amplitudes leaves all too dim.
    bias = 0.8 * law.floor + (1.2 * missed / freedom if at.fitted_with is None else 0)
    doubt = 3.5 * np.sqrt(unit_variance / evidence) + bias
    shown = abs(at.background + leaning / evidence) > doubt

    information = 4 * sample.power * weight[:, pick] * sample.kept
    variance = field_variance(information, unknowns * information.shape[1] / m)
    error = np.sqrt(problem.parts * variance * unit_variance / law.curvature) / (norms(at.z) + TINY)

    inverse, drawn = law.inverse(law.shape, sample), np.maximum(sample.count, 1)
    entropy = np.log(2 * np.pi * np.e * scale) - total(np.log(inverse), sample.kept) / drawn
    lost = np.count_nonzero(at.outlier, axis=1) if at.outlier.any() else 0
    score = (count * entropy / 2 + disowned + lost * np.log(m / (lost + 1))) / (some + lost)
    standard = sample.squares * inverse * sample.kept / each(np.maximum(law.scale, 1e-37), inverse)
    standard = np.minimum(standard, 1e4)
    kurtosis = total(standard, standard) * drawn / (total(standard) ** 2 + TINY)
    flagged = np.count_nonzero(outlier, axis=1) if outlier.any() else 0

    fit = Fit(
        z=at.z,
        residual=np.sqrt(missed / (energy + TINY)),
        error=np.where(count > unknowns, error, np.inf),
        freedom=count - unknowns - (at.background != 0),
        explained=np.fmax(
            1 - missed / freedom / (energy / some - (roots / some) ** 2 + TINY),
            _explained_beyond_shot_noise(sample, count / freedom),
        ),
        score=np.nan_to_num(score + np.log(problem.unit), nan=np.inf),
        finished=np.zeros(k, bool),
        exact=np.zeros(k, bool),
        variance=law.shape * scale[:, None],
        floor=law.floor,
        background=at.background,
        has_background=shown & assumed.fit_background,
        outlier=outlier,
        heavy_tailed=(kurtosis > 3.6 + 15 / np.sqrt(drawn)) | (flagged > m / 200),
        misshapen=_is_misshapen(sample),
        votes=np.ones(k, int),
        dependence=np.ones(k),
        suspect=np.zeros(k, bool),
        rival=np.zeros(k, bool),
        was_hard=np.zeros(k, bool),
        validated=np.zeros(k, bool),
    )
    return Reading(fit, weight, np.sqrt(weighted / some / law.curvature))


def _explained_beyond_shot_noise(sample: Strip, adjustment: Array) -> Array | float:
    """With a photon or so an entry, most of the variance of y is none that a fit could explain."""
    y, kept, count = sample.y, sample.kept, sample.count
    if y.all():
        return np.nan
    mean, photon = total(y, kept) / count, y.min(axis=1, where=y > 0, initial=np.inf)
    # What is left beyond the shot noise, as far as so few photons can show it.
    left = total(sample.gap**2, kept) / count * adjustment - photon * mean
    left -= _SHOT_DOUBT * np.sqrt(total((sample.gap**2 - photon[:, None] * y) ** 2, kept)) / count
    claimed = total((sample.predicted - mean[:, None]) ** 2, kept) / count
    gained = total((y - mean[:, None]) ** 2 - sample.gap**2 * adjustment[:, None], kept) / count
    explained = np.minimum(gained, claimed) / (claimed + np.maximum(left, 0) + TINY)
    return np.where(photon > 0.1 * mean, explained, np.nan)


def _is_misshapen(sample: Strip) -> Array:
    """A fit that was made for y should follow y far better than it follows y² or √y."""

    def centred(values: Array) -> Array:
        values = (values - each(total(values, sample.kept) / sample.count, values)) * sample.kept
        return values / each(np.sqrt(total(values, values)), values)

    model = centred(np.sqrt(np.maximum(sample.predicted, 0)))
    forms = sample.root, sample.root**2, np.sqrt(sample.root)
    own, *others = (1 - total(model, centred(form)) ** 2 for form in forms)
    return (own > 1e-3) & (np.minimum(*others) < 1.5 * own)
