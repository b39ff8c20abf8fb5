"""The threads of NumPy's and SciPy's BLAS."""

import ctypes
from collections.abc import Sequence
from functools import cache
from typing import Any


@cache
def _libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (brings a BLAS of its own, which must be found too)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@cache
def _has_own_pool(library: Any) -> bool:
    """As OpenBLAS has in NumPy's and SciPy's wheels."""
    return getattr(library, "threading_layer", None) == "pthreads" and all(
        hasattr(library.dynlib, name) for name in ("blas_cpu_number", "blas_thread_shutdown_")
    )


def thread_counts() -> list[int]:
    return [library.get_num_threads() for library in _libraries()]


def set_thread_counts(counts: Sequence[int]) -> None:
    """To no more than they have been."""
    for library, count in zip(_libraries(), counts, strict=True):
        if _has_own_pool(library):  # its setter would also restart dismissed workers
            ctypes.c_int.in_dll(library.dynlib, "blas_cpu_number").value = count
        else:
            library.set_num_threads(count)


def dismiss_workers() -> None:
    """End OpenBLAS's workers, which spin for 0.1 s after each matrix product and after they start.

    OpenBLAS does the same before a fork, and restarts them when it needs them. It is safe only
    if no other thread can be in the middle of a product.
    """
    for library in filter(_has_own_pool, _libraries()):
        library.dynlib.blas_thread_shutdown_()
