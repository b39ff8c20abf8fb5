"""Phase retrieval: recover x from y ≈ |Ax|², and learn whether the answer is right."""

from phaseless import initializers, methods, operators, simulate
from phaseless.conditioning import prepare
from phaseless.diagnostics.bounds import cramer_rao
from phaseless.diagnostics.verdict import Status
from phaseless.errors import ConvergenceWarning, InputError, SamplingWarning
from phaseless.losses import Noise
from phaseless.metrics import align, relative_error
from phaseless.operators import Operator
from phaseless.result import Result
from phaseless.solve import solve
from phaseless.studies.comparison import compare
from phaseless.validation import validate
from phaseless.version import __version__

__all__ = [
    "ConvergenceWarning",
    "InputError",
    "Noise",
    "Operator",
    "Result",
    "SamplingWarning",
    "Status",
    "__version__",
    "align",
    "compare",
    "cramer_rao",
    "initializers",
    "methods",
    "operators",
    "prepare",
    "relative_error",
    "simulate",
    "solve",
    "validate",
]
