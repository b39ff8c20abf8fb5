"""How to step. Pass a name from `METHODS`, or a configured object, as `method=`."""

from phaseless.errors import choose
from phaseless.methods.base import Method, State
from phaseless.methods.lbfgs import LBFGS
from phaseless.methods.published.convex import PhaseLift, PhaseMax
from phaseless.methods.published.epry import EPRY
from phaseless.methods.published.flows import RAF, TAF, AltMin, GradientFlow, ReshapedWF
from phaseless.methods.published.griffin_lim import GriffinLim
from phaseless.methods.published.message_passing import AMP, VAMP
from phaseless.methods.published.nonsmooth import ProxLinear, Subgradient
from phaseless.methods.published.ptychographic import EPIE, LSQML, RPIE, DifferenceMap
from phaseless.methods.published.reflections import HIO, RAAR
from phaseless.methods.published.second_order import BlockCoordinate, TrustRegion
from phaseless.methods.published.stochastic import IncrementalTWF, Kaczmarz
from phaseless.methods.published.thresholding import Sparta, ThresholdedWF
from phaseless.methods.published.wirtinger import TWF, WF, MedianTWF
from phaseless.problems.linear import Problem

METHODS: dict[str, Method] = {
    "wf": WF(),
    "twf": TWF(),
    "reshaped_wf": ReshapedWF(),
    "taf": TAF(),
    "raf": RAF(),
    "median_twf": MedianTWF(),
    "alt_min": AltMin(),
    "hio": HIO(),
    "raar": RAAR(),
    "prox_linear": ProxLinear(),
    "subgradient": Subgradient(),
    "amp": AMP(),
    "vamp": VAMP(),
    "block_coordinate": BlockCoordinate(),
    "phasemax": PhaseMax(),
    "phaselift": PhaseLift(),
    "incremental_twf": IncrementalTWF(),
    "kaczmarz": Kaczmarz(),
    "trust_region": TrustRegion(),
    "lbfgs": LBFGS(),
}
SPARSE_METHODS: dict[str, Method] = {"thresholded_wf": ThresholdedWF(), "sparta": Sparta()}
SCAN_METHODS: dict[str, Method] = {
    "epie": EPIE(),
    "rpie": RPIE(),
    "difference_map": DifferenceMap(),
    "lsqml": LSQML(),
}
SPECTROGRAM_METHODS: dict[str, Method] = {"griffin_lim": GriffinLim()}
MICROSCOPE_METHODS: dict[str, Method] = {"epry": EPRY()}
ALL_METHODS = METHODS | SPARSE_METHODS | SCAN_METHODS | MICROSCOPE_METHODS | SPECTROGRAM_METHODS


def as_method(method: object) -> Method | None:
    """A name, a class or an object as a method; None for "auto"."""
    if isinstance(method, type) and issubclass(method, Method):
        return method()
    if isinstance(method, Method):
        return method
    return choose("method", method, {"auto": None, **ALL_METHODS})


__all__ = [
    "ALL_METHODS",
    "AMP",
    "EPIE",
    "EPRY",
    "HIO",
    "LBFGS",
    "LSQML",
    "METHODS",
    "MICROSCOPE_METHODS",
    "RAAR",
    "RAF",
    "RPIE",
    "SCAN_METHODS",
    "SPARSE_METHODS",
    "SPECTROGRAM_METHODS",
    "TAF",
    "TWF",
    "VAMP",
    "WF",
    "AltMin",
    "BlockCoordinate",
    "DifferenceMap",
    "GradientFlow",
    "GriffinLim",
    "IncrementalTWF",
    "Kaczmarz",
    "MedianTWF",
    "Method",
    "PhaseLift",
    "PhaseMax",
    "Problem",
    "ProxLinear",
    "ReshapedWF",
    "Sparta",
    "State",
    "Subgradient",
    "ThresholdedWF",
    "TrustRegion",
]
