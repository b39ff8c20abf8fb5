"""The same equations as two models of statistics, with scikit-learn's conventions."""

from phaseless.errors import extra

extra("sklearn", "estimators")

from phaseless.estimators.mixture import MixedLinearRegression  # noqa: E402
from phaseless.estimators.network import QuadraticNetwork  # noqa: E402

__all__ = ["MixedLinearRegression", "QuadraticNetwork"]
