import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from phaseless import relative_error
from phaseless.estimators import MixedLinearRegression, QuadraticNetwork

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def features(rng, count, plain):
    X = rng.standard_normal((count, 20))
    return X if plain else (2 + X.cumsum(axis=1)) * np.geomspace(0.1, 100, 20)


@parametrize_with_checks([MixedLinearRegression(), QuadraticNetwork(2)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize("weight", [0.5, 0.2, 1])
def test_a_mixture_is_as_good_as_with_the_labels_known(rng, plain, weight):
    X = features(rng, 1500, plain)
    beta = rng.standard_normal(20) / X.std(axis=0)
    signs, noise = np.where(rng.random(1500) < weight, 1, -1), 0.1 * np.std(X @ beta)
    y = signs * (X @ beta) + noise * rng.standard_normal(1500)
    model = MixedLinearRegression().fit(X, y)
    told = np.linalg.lstsq(X, signs * y)[0]
    assert relative_error(model.predict(X), X @ beta) < 1.3 * relative_error(X @ told, X @ beta)
    assert model.noise_level_ == pytest.approx(noise, rel=0.06)
    assert model.mixing_weight_ == pytest.approx(max(weight, 1 - weight), abs=0.04)
    assert abs(np.mean(model.labels_ * signs)) > 0.88 and model.score(X, y) > 0.97
    np.testing.assert_allclose(model.posterior(X, y), model.posterior_, atol=1e-6)


@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize("n_hidden", [3, "auto"])
def test_a_network_is_recovered(rng, plain, n_hidden):
    X = features(rng, 800, plain)
    W = rng.standard_normal((3, 20)) / X.std(axis=0)
    y = np.sum((X @ W.T) ** 2, axis=1)
    model = QuadraticNetwork(n_hidden, tol=1e-5).fit(X[:600], y[:600])
    assert model.score(X[600:], y[600:]) > 0.999999
    assert relative_error(model.coef_.T @ model.coef_, W.T @ W) < 1e-3


def test_a_grid_search_through_a_scaler_finds_the_width(rng):
    X = features(rng, 900, plain=False)
    y = np.sum((X @ (rng.standard_normal((3, 20)) / X.std(axis=0)).T) ** 2, axis=1)
    pipeline = make_pipeline(StandardScaler(), QuadraticNetwork())
    search = GridSearchCV(pipeline, {"quadraticnetwork__n_hidden": [1, 3]}, cv=2).fit(X, y)
    assert search.best_params_ == {"quadraticnetwork__n_hidden": 3} and search.best_score_ > 0.9999
