"""Numba. Importing it takes most of a second, so only large work does."""

import marshal
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic, register_jitable

# Full fastmath would let the compiler assume that NaN never occurs.
OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "error_model": "numpy",
}


def compiled(function: Callable[..., Any], *variant: object) -> Callable[..., Any]:
    """Numba names cached code and its symbols after the function, so variants need their own."""
    function.__qualname__ = "_".join([function.__name__, *map(str, variant)])
    kernel = numba.njit(nogil=True, **OPTIONS)(function)
    with suppress(RuntimeError):  # nowhere to write: compile in each process
        kernel.enable_caching()
    return kernel


@intrinsic
def prefetch(context: Any, address: Any) -> Any:
    """A hint that cannot fault, whatever the address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(hint, [builder.inttoptr(arguments[0], pointer), word(0), word(2), word(1)])

    return numba.void(numba.intp), generate


@cache
def register(rule: Callable[..., Any]) -> str:
    """Make a rule callable from kernels. Returns a name that changes with its code."""
    register_jitable(inline="always")(rule)
    code = rule.__code__
    return str(zlib.crc32(marshal.dumps((code.co_code, code.co_consts, code.co_names), 2)))
