"""What the instrument does: the linear map A in y ≈ |Ax|²."""

from phaseless.operators.base import Operator
from phaseless.operators.coded_diffraction import CodedDiffraction
from phaseless.operators.combined import Composed, Stacked
from phaseless.operators.convert import as_operator
from phaseless.operators.convolution import Convolution
from phaseless.operators.dense import Dense
from phaseless.operators.fourier_ptychography import FourierPtychography
from phaseless.operators.functions import check_adjoint
from phaseless.operators.matrix_stack import MatrixStack
from phaseless.operators.metasurface import Metasurface
from phaseless.operators.multiplane import Multiplane
from phaseless.operators.oversampled_fourier import OversampledFourier
from phaseless.operators.ptychography import Ptychography
from phaseless.operators.short_time_fourier import ShortTimeFourier
from phaseless.operators.sparse import Sparse

__all__ = [
    "CodedDiffraction",
    "Composed",
    "Convolution",
    "Dense",
    "FourierPtychography",
    "MatrixStack",
    "Metasurface",
    "Multiplane",
    "Operator",
    "OversampledFourier",
    "Ptychography",
    "ShortTimeFourier",
    "Sparse",
    "Stacked",
    "as_operator",
    "check_adjoint",
]
