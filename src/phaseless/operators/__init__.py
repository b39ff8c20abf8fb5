"""What the instrument does: the linear map A in y ≈ |Ax|²."""

from phaseless.operators.base import Operator
from phaseless.operators.coded_diffraction import CodedDiffraction
from phaseless.operators.convert import as_operator
from phaseless.operators.dense import Dense
from phaseless.operators.functions import check_adjoint
from phaseless.operators.microscopes import FourierPtychography, Multiplane
from phaseless.operators.ptychography import Ptychography
from phaseless.operators.sparse import Sparse

__all__ = [
    "CodedDiffraction",
    "Dense",
    "FourierPtychography",
    "Multiplane",
    "Operator",
    "Ptychography",
    "Sparse",
    "as_operator",
    "check_adjoint",
]
