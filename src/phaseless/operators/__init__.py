"""What the instrument does: all that `solve` takes as A in y ≈ |Ax|²."""

from phaseless.instruments.fourier_ptychography import FourierPtychography
from phaseless.instruments.metasurface import Metasurface
from phaseless.instruments.multiplane import Multiplane
from phaseless.instruments.oversampled_fourier import OversampledFourier
from phaseless.instruments.point_spread import PointSpread
from phaseless.instruments.ptychography import Ptychography
from phaseless.instruments.rocking_curve import RockingCurve
from phaseless.instruments.short_time_fourier import ShortTimeFourier
from phaseless.operators.base import Operator
from phaseless.operators.coded_diffraction import CodedDiffraction
from phaseless.operators.combined import Composed, Stacked
from phaseless.operators.convert import as_operator
from phaseless.operators.convolution import Convolution
from phaseless.operators.dense import Dense
from phaseless.operators.differentiable import Differentiable
from phaseless.operators.functions import check_adjoint
from phaseless.operators.matrix_stack import MatrixStack
from phaseless.operators.sparse import Sparse

__all__ = [
    "CodedDiffraction",
    "Composed",
    "Convolution",
    "Dense",
    "Differentiable",
    "FourierPtychography",
    "MatrixStack",
    "Metasurface",
    "Multiplane",
    "Operator",
    "OversampledFourier",
    "PointSpread",
    "Ptychography",
    "RockingCurve",
    "ShortTimeFourier",
    "Sparse",
    "Stacked",
    "as_operator",
    "check_adjoint",
]
