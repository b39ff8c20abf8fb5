"""The threads of NumPy's and SciPy's BLAS, through threadpoolctl's public calls."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  (brings a BLAS of its own, which must be found too)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def thread_counts() -> list[int]:
    """Return how many threads each BLAS would use for a call from this thread."""
    return [library.num_threads for library in _controller().lib_controllers]


def one_thread() -> AbstractContextManager[Any]:
    """Limit BLAS to one thread. The thread that enters the block must be the one to leave it."""
    return _controller().limit(limits=1)
