"""What phaseless raises and warns."""

import warnings
from collections.abc import Mapping
from difflib import get_close_matches
from importlib import import_module
from typing import Any, TypeVar

T = TypeVar("T")


class InputError(ValueError):
    """The input cannot be used. The message gives the cause and the remedy."""


class ConvergenceWarning(UserWarning):
    """The estimate is not known to be right. `Result.message` says why."""


class SamplingWarning(UserWarning):
    """The pixels of an instrument are too coarse, or too few, for its geometry."""


def warn_undersampled(cause: str) -> None:
    warnings.warn(f"The geometry is undersampled: {cause}.", SamplingWarning, stacklevel=3)


def choose(kind: str, name: object, known: Mapping[str, T]) -> T:
    """Look an option up by name, or say what would have been accepted."""
    if isinstance(name, str) and name in known:
        return known[name]
    close = get_close_matches(str(name).lower(), known, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(known)}.")


class MissingExtraError(InputError, ImportError):
    """An optional package is not installed."""


def extra(module: str, name: str) -> Any:
    """Import a module that comes with one of phaseless's extras."""
    try:
        return import_module(module)
    except ImportError as error:
        message = f"{module} is not installed. Run: pip install 'phaseless[{name}]'"
        raise MissingExtraError(message) from error
