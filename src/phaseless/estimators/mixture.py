"""Two regressions of opposite sign, mixed."""

import warnings
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import expit, logit
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_consistent_length, column_or_1d

from phaseless.arrays import TINY, Array
from phaseless.estimators.base import PhaselessRegressor
from phaseless.likelihoods import Noise

_PLAIN = Noise(read_noise=0, relative=0, outliers=False)


class _Fit(NamedTuple):
    likelihood: float
    line: Array  # the responses of the + branch
    noise: float
    weight: float
    steps: int


class MixedLinearRegression(PhaselessRegressor):
    """Each response is ±(⟨x, coef_⟩ + intercept_) plus Gaussian noise, and its sign is hidden.

    Attributes:
        coef_, intercept_: Of the more frequent branch, which is called +.
        noise_level_: The standard deviation of the noise.
        mixing_weight_: The share of the + branch.
        posterior_: For each training sample, the probability that it is of the + branch.
        labels_: Its likelier sign, +1 or −1.
    """

    def __init__(
        self, fit_intercept: bool = True, max_iter: int = 500, random_state: Any = None
    ) -> None:
        self.fit_intercept, self.max_iter, self.random_state = fit_intercept, max_iter, random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Phase retrieval on |y| finds the basin, and expectation maximisation its bottom."""
        X, y = self._design(X, y)
        sizes = np.linalg.norm(X, axis=0) + ~X.any(axis=0)
        inverse = np.linalg.pinv(X / sizes) / sizes[:, None]
        options = {"amplitudes": True, "noise": _PLAIN, "background": None, "tol": 1e-3}
        starts = inverse @ y, self._solve(X, abs(y), **options).x
        fits = (_maximised(X, inverse, y, X @ start, max(self.max_iter, 1)) for start in starts)
        best = max(fits, key=lambda fit: fit.likelihood)
        if best.steps == self.max_iter:
            warnings.warn("The fit was still moving: raise max_iter.", ConvergenceWarning, 2)
        line = best.line if best.weight >= 0.5 else -best.line
        self._keep(inverse @ line)
        self.noise_level_, self.n_iter_ = best.noise, best.steps
        self.mixing_weight_ = max(best.weight, 1 - best.weight)
        self.posterior_ = _posterior(y, line, best.noise, self.mixing_weight_)
        self.labels_ = np.where(self.posterior_ >= 0.5, 1, -1)
        return self

    def predict(self, X: Any) -> Array:
        """The + branch; the other is its negative."""
        return self._linear(X)

    def posterior(self, X: Any, y: Any) -> Array:
        """The probability that each of these samples is of the + branch."""
        check_consistent_length(X, y)
        return _posterior(column_or_1d(y), self._linear(X), self.noise_level_, self.mixing_weight_)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², with each sample on its likelier branch."""
        signs = np.where(self.posterior(X, y) >= 0.5, 1, -1)
        return float(r2_score(y, signs * self._linear(X), sample_weight=sample_weight))


def _posterior(y: Array, line: Array, noise: float, weight: float) -> Array:
    return expit(2 * (y / noise) * (line / noise) + logit(weight))


def _maximised(X: Array, inverse: Array, y: Array, line: Array, max_iter: int) -> _Fit:
    size = np.sqrt(np.mean(y * y)) + TINY**0.25
    noise, weight, earlier = (
        np.sqrt(np.mean((abs(y) - abs(line)) ** 2)) + 1e-12 * size,
        0.5,
        -np.inf,
    )
    for step in range(1, max_iter + 1):
        plus = _posterior(y, line, noise, weight)
        line, weight = X @ (inverse @ ((2 * plus - 1) * y)), np.clip(plus.mean(), 1e-9, 1 - 1e-9)
        above, below = (y - line) ** 2, (y + line) ** 2
        noise = np.sqrt(np.mean(plus * above + (1 - plus) * below)) + 1e-12 * size
        branches = (
            np.log(weight) - above / (2 * noise**2),
            np.log(1 - weight) - below / (2 * noise**2),
        )
        likelihood = np.logaddexp(*branches).mean() - np.log(noise)
        if likelihood - earlier < 1e-4 / len(y) or step == max_iter:
            break
        earlier = likelihood
    freedom = len(y) - X.shape[1]
    return _Fit(
        likelihood, line, noise * np.sqrt(len(y) / freedom if freedom > 0 else 1), weight, step
    )
