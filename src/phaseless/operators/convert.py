"""Whatever the user calls A, as an `Operator`."""

import sys
from typing import Any

import numpy as np

from phaseless.arrays import Shape
from phaseless.operators.base import Operator
from phaseless.operators.dense import Dense
from phaseless.operators.functions import Functions, check_adjoint
from phaseless.operators.matrix_stack import MatrixStack
from phaseless.operators.sparse import Sparse
from phaseless.operators.storage.slabs import Slabs
from phaseless.runtime.stored import is_too_large, mapped, read_ahead


def as_operator(A: Any, y_shape: Shape = ()) -> Operator:
    """Wrap an array, a sparse matrix, or a SciPy or PyLops `LinearOperator`.

    A PyLops operator keeps its own N-dimensional shapes if `y_shape` shows that they are in use.
    """
    if isinstance(A, Operator):
        homes = (str(block.__module__) for block in (A.forward_block, A.adjoint_block))
        if A.is_linear and not all(home.startswith("phaseless.") for home in homes):
            check_adjoint(A)  # a subclass of the user's own
        return A
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(A):
        return Sparse(A)
    if not hasattr(A, "matvec"):
        if len(shape := getattr(A, "shape", ())) == 3 and y_shape in (shape[:2], shape[1::-1]):
            return MatrixStack(A, leading=y_shape == shape[:2])
        if is_too_large(A):
            return Slabs(A) if (whole := mapped(A)) is None else Dense(read_ahead(whole))
        return Dense(read_ahead(A))
    inputs, outputs = (A.shape[1],), (A.shape[0],)
    if getattr(A, "dimsd", None) == y_shape:
        inputs, outputs = A.dims, A.dimsd
    dtype = np.promote_types(A.dtype, float)  # some cast their result to the type of their input
    return Functions(
        lambda x: A.matvec(x.ravel().astype(np.promote_types(dtype, x.dtype))).reshape(outputs),
        lambda u: A.rmatvec(u.ravel()).reshape(inputs),
        inputs,
        outputs,
    )
