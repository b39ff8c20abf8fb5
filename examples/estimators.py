"""A mixture of two regressions, and a grid search over quadratic networks."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from phaseless.estimators import MixedLinearRegression, QuadraticNetwork

rng = np.random.default_rng(0)
X = 1 + rng.standard_normal((1000, 20)).cumsum(axis=1) / 3  # correlated, and not centred

signed = rng.choice([1, -1], 1000, p=[0.6, 0.4]) * (X @ rng.standard_normal(20))
signed += 0.5 * rng.standard_normal(1000)
mixture = MixedLinearRegression().fit(X, signed)
print(f"Noise {mixture.noise_level_:.2f}, mixing weight {mixture.mixing_weight_:.2f}")

squares = np.sum((X @ rng.standard_normal((20, 3))) ** 2, axis=1)
pipeline = make_pipeline(StandardScaler(), QuadraticNetwork())
search = GridSearchCV(pipeline, {"quadraticnetwork__n_hidden": [2, 3]}, cv=3).fit(X, squares)
print(search.best_params_, f"R² {search.best_score_:.6f}")

figure = Figure((5, 4), layout="constrained")
axes = figure.add_subplot(xlabel="fitted + branch", ylabel="response")
dots = axes.scatter(mixture.predict(X), signed, 6, mixture.posterior_, cmap="coolwarm")
figure.colorbar(dots, label="probability of the + branch")
figure.savefig("estimators.png", dpi=80)
