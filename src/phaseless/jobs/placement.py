"""Where a solve runs: in how much memory, on which device, and how a cluster shares it."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from phaseless.arrays import SINGLE_TOL, Shape, is_foreign
from phaseless.data.measurements import Measurements
from phaseless.errors import InputError
from phaseless.operators import Dense, Operator, as_operator
from phaseless.operators.storage.resident import Resident
from phaseless.operators.storage.shards import Shards
from phaseless.runtime import memory
from phaseless.runtime.cluster import Cluster
from phaseless.runtime.devices import Device, home_of, named_device
from phaseless.runtime.stored import is_stored, is_too_large

_FEW = 16  # systems, which one product serves about as fast as one
_RESIDENT = 1 << 24  # entries


@dataclass(frozen=True)
class Placement:
    operator: Operator
    device: Device | None
    cluster: Cluster | None  # if it is the systems that are spread

    @staticmethod
    def of(A: Any, y: Any, y_shape: Shape, options: Mapping[str, Any]) -> "Placement":
        home, device, client = home_of(y, A), options["device"], options["client"]
        if device is None:
            # A tensor in this memory is soonest solved as the NumPy array that it also is.
            device = None if home is None or home.is_host else home
        else:
            device = None if str(device) == "cpu" else named_device(device)
        if device is not None:
            device = _in_precision(device, options["tol"], A, y)
        if client is None and device is not None and _is_large_matrix(A):
            return Placement(Resident.of(A, device), device, None)
        if client is None:
            return Placement(as_operator(A, y_shape), device, None)
        if device is not None:
            raise InputError("A cluster solves on its workers' CPUs: give client or device.")
        cluster, matrix = Cluster(client), getattr(A, "operator", A)
        if type(matrix) is Dense:
            matrix = matrix.matrix
        is_matrix = (isinstance(matrix, np.ndarray) or is_stored(matrix)) and len(matrix.shape) == 2
        if is_matrix and (prod(y_shape[1:]) <= _FEW or is_too_large(matrix)):
            return Placement(Shards(matrix, cluster), None, None)
        operator = as_operator(A, y_shape)
        if prod(y_shape) == operator.shape[0] or operator.matrices is not None:
            raise InputError(
                "A cluster can share out the systems of a batch behind one A, or the rows of a "
                "dense matrix. Leave client out for this problem."
            )
        return Placement(operator, None, cluster)


def _in_precision(device: Device, tol: float | None, *inputs: Any) -> Device:
    """Keep single-precision input in single precision, unless `tol` asks for more digits."""
    types = [str(getattr(value, "dtype", "")) for value in inputs]  # of any array library
    single = any(name.endswith(("float16", "float32", "complex64")) for name in types)
    if (tol or single) >= SINGLE_TOL and (single or not device.has_double):
        return device.in_single
    if not device.has_double:
        raise InputError(
            f"The device {device.where} has no double precision. Give tol={SINGLE_TOL:g} or more."
        )
    return device


def _is_large_matrix(A: Any) -> bool:
    """A small one is set up sooner on the host."""
    is_array = type(A) in (np.ndarray, np.memmap) or is_foreign(A)
    return is_array and A.ndim == 2 and prod(A.shape) >= _RESIDENT


def require_room(
    operator: Operator, measurements: Measurements, modes: int, streamed: bool
) -> None:
    """For x, and for the vectors of one system."""
    m, n = operator.shape
    x = 0 if streamed else 8 * (1 + operator.is_complex) * n * modes * measurements.systems
    work = modes * (48 * m + 200 * n) + 200 * measurements.systems
    memory.require(work, "The work on one system")
    memory.require(x + work, "Without out='x.npy', this batch")
