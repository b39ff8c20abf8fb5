"""What the estimators share."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from phaseless.arrays import Array
from phaseless.errors import ConvergenceWarning
from phaseless.result import Result
from phaseless.solve import solve


class PhaselessRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    fit_intercept: bool
    random_state: Any
    coef_: Array
    intercept_: Any

    def _design(self, X: Any, y: Any) -> tuple[Array, Array]:
        """With a last column of ones, whose coefficient is the intercept."""
        X, y = validate_data(self, X, y, dtype=float, y_numeric=True, ensure_min_samples=2)
        return np.column_stack([X, np.ones(len(X))]) if self.fit_intercept else X, y.astype(float)

    def _solve(self, X: Array, y: Array, **options: Any) -> Result:
        seed = self.random_state
        seed = None if seed is None else check_random_state(seed).randint(1 << 31)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return solve(X, y, domain="real", saturation=None, rng=seed, progress=False, **options)

    def _keep(self, coefficients: Array) -> None:
        self.coef_ = coefficients[..., : self.n_features_in_]
        self.intercept_ = coefficients[..., -1] * self.fit_intercept

    def _linear(self, X: Any) -> Array:
        check_is_fitted(self)
        return validate_data(self, X, dtype=float, reset=False) @ self.coef_.T + self.intercept_
