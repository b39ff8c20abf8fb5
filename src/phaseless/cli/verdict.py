"""A result on the terminal, for people and for scripts."""

from collections import Counter
from typing import Any

import numpy as np

from phaseless.plots.summary import all_converged, figures, headline
from phaseless.result import Result
from phaseless.studies.validation import Validation


def print_verdict(
    result: Result, seconds: float, outcome: str, validation: Validation | None = None
) -> None:
    print(f"{headline(result)}. {result.message}")
    rows = figures(result, validation) | {"time": f"{seconds:.2f} s", "saved": outcome}
    for label, text in rows.items():
        print(f"  {label:<16}{text}")


def as_data(result: Result, validation: Validation | None, by: str) -> dict[str, Any]:
    """Plain values for JSON. In a batch, those of each system are in lists."""
    names = np.vectorize(lambda status: status.name)(result.status)
    data = {
        "converged": all_converged(result),
        "status": names.tolist(),
        "counts": Counter(names.ravel().tolist()),
        "message": result.message,
        "shape": result.x.shape,
    }
    for name in ("residual", "error_estimate", "iterations", "passes"):
        data[name] = _plain(getattr(result, name))
    readings = result.operator.readings(np.asarray(result._on_host.x))
    data |= {k: _plain(v) for k, v in readings.items() if np.ndim(v) < result.x.ndim}  # no maps
    if validation is not None:
        scores = {name: _plain(getattr(validation, name)) for name in ("r", "error", "baseline_r")}
        frames = {"frames": validation.held_out.tolist()} if by == "frame" else {}
        data["held_out"] = frames | scores
    return data


def _plain(values: Any) -> Any:
    return np.where(np.isfinite(values), np.asarray(values, object), np.array(None)).tolist()
