"""One hidden layer whose activation is the square."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from phaseless.arrays import Array
from phaseless.estimators.base import PhaselessRegressor


class QuadraticNetwork(PhaselessRegressor):
    """y = Σ_i (⟨x, coef_[i]⟩ + intercept_[i])² + offset_, over `n_hidden` units, or "auto".

    Attributes:
        coef_, intercept_: A row and a number for each unit, up to a rotation among the units.
        offset_: Zero, unless the data show one.
        status_, message_: The verdict of the solve.
    """

    def __init__(
        self,
        n_hidden: int | str = 1,
        fit_intercept: bool = True,
        tol: float = 1e-3,
        random_state: Any = None,
    ) -> None:
        self.n_hidden, self.fit_intercept = n_hidden, fit_intercept
        self.tol, self.random_state = tol, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # on the linear data of scikit-learn's checks
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        X, y = self._design(X, y)
        rank = self.n_hidden if isinstance(self.n_hidden, str) else min(self.n_hidden, X.shape[1])
        # Sums of squares are not negative, so targets far below zero have been shifted.
        floor = y.min() if self.fit_intercept and np.quantile(y, 0.2) < 0 else 0.0
        background = "auto" if self.fit_intercept else None
        result = self._solve(X, y - floor, rank=rank, tol=self.tol, background=background)
        if not result.converged:
            warnings.warn(result.message, ConvergenceWarning, 2)
        self._keep(result.x.reshape(X.shape[1], -1).T)
        self.offset_, self.n_iter_ = floor + result.noise.background, result.iterations
        self.status_, self.message_ = result.status, result.message
        return self

    def predict(self, X: Any) -> Array:
        return np.sum(self._linear(X) ** 2, axis=1) + self.offset_
