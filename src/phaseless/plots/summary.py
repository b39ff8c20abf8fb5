"""A result in words. This needs no Matplotlib."""

from collections.abc import Mapping
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from phaseless.diagnostics.verdict import Status

if TYPE_CHECKING:
    from phaseless.result import Result
    from phaseless.studies.validation import Validation


def _lit(result: "Result") -> Any:
    return np.ravel(result.status) != Status.NO_SIGNAL


def all_converged(result: "Result") -> bool:
    """In a batch, every system that has a signal."""
    return bool(np.ravel(result.converged)[_lit(result)].all())


def headline(result: "Result") -> str:
    word = "Converged" if all_converged(result) else "NOT converged"
    name = "" if np.ndim(result.status) else f" ({result.status.name})"
    return f"{word if _lit(result).any() else 'No signal'}{name}"


def figures(result: "Result", validation: "Validation | None" = None) -> dict[str, str]:
    lit = _lit(result)
    if not lit.any():
        return {}
    rows = {
        "residual": _spread(np.ravel(result.residual)[lit], np.max, ".2g"),
        "error estimate": _spread(np.ravel(result.error_estimate)[lit], np.max, ".2g"),
        "work": f"{np.ravel(result.passes)[lit].mean():.0f} passes",
    }
    if validation is not None:
        r = np.ravel(validation.r)
        r = r[lit] if np.shape(validation.r) == np.shape(result.status) else r
        rows["held-out r"] = _spread(r, np.min, ".3f")
    return rows


def _spread(values: Any, worst: Any, form: str) -> str:
    rest = f" median, {worst(values):{form}} worst" if len(values) > 1 else ""
    return f"{np.median(values):{form}}{rest}"


def table_html(rows: Mapping[str, Any]) -> str:
    cells = (f"<tr><th>{escape(k)}</th><td>{escape(str(v))}</td></tr>" for k, v in rows.items())
    return f"<table>{''.join(cells)}</table>"


def verdict_html(result: "Result", validation: "Validation | None" = None) -> str:
    """Styled in place, since a notebook has no style sheet of ours."""
    colour = "#1a7f37" if all_converged(result) and _lit(result).any() else "#cf222e"
    rows = {"x": f"{result.x.shape} {result.x.dtype}"} | figures(result, validation)
    return (
        f'<div class="verdict" style="border-left:5px solid {colour};padding:.1em 1em">'
        f'<p><strong style="color:{colour}">{escape(headline(result))}.</strong> '
        f"{escape(result.message)}</p>{table_html(rows)}</div>"
    )
