"""How a measurement may differ from |Ax|². A loss is a `Rule` together with its data."""

from phaseless.likelihoods.deviance import Likelihood, Poisson
from phaseless.likelihoods.least_squares import amplitude, intensity
from phaseless.likelihoods.noise import Noise

__all__ = ["Likelihood", "Noise", "Poisson", "amplitude", "intensity"]
