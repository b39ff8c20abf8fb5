"""What the instrument does: the linear map A in y ≈ |Ax|²."""

from phaseless.operators.base import Operator
from phaseless.operators.coded_diffraction import CodedDiffraction
from phaseless.operators.combined import Composed, Stacked
from phaseless.operators.convert import as_operator
from phaseless.operators.convolution import Convolution
from phaseless.operators.dense import Dense
from phaseless.operators.fourier_ptychography import FourierPtychography
from phaseless.operators.functions import check_adjoint
from phaseless.operators.multiplane import Multiplane
from phaseless.operators.ptychography import Ptychography
from phaseless.operators.sparse import Sparse

__all__ = [
    "CodedDiffraction",
    "Composed",
    "Convolution",
    "Dense",
    "FourierPtychography",
    "Multiplane",
    "Operator",
    "Ptychography",
    "Sparse",
    "Stacked",
    "as_operator",
    "check_adjoint",
]
