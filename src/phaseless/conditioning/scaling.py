"""A as the solvers see it: Q = diag(rows) · A · P, with entries of unit mean square."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phaseless.arrays import Array
from phaseless.errors import InputError
from phaseless.operators.base import Operator
from phaseless.operators.coordinates import Columns, Diagonal, DiagonalInSpectrum
from phaseless.operators.probing import unevenness, well_lit
from phaseless.operators.rescaled import Rescaled

UNEVEN = 0.1  # Gaussian rows of ten entries differ by this much


@dataclass(frozen=True)
class Preconditioned:
    exact: Operator
    fast: Operator  # a less precise copy of `exact`
    columns: Columns  # P, so that x = P z
    seen: Array  # the entries of x that the measurements reach
    rows: Array | None  # None where the rows of A are alike already
    lit: Array | None  # the rows that are not zero; None if all
    white: bool  # QᴴQ = m I
    determined: bool = True  # no two x on the seen entries have the same A x
    probed_badly: bool = False  # ill-conditioned, and too large to whiten
    passes: float = 0  # what it cost to find

    @cached_property
    def row_factors(self) -> Array:
        """n over the squared norm of each row of Q; 0 for a row of zeros."""
        if not self.exact.is_linear:
            return np.ones(self.exact.shape[0])
        energy = self.exact.per_row(self.exact.row_energy)
        return self.exact.shape[1] / np.where(energy > 0, energy, np.inf)


def checked_row_energy(operator: Operator) -> Array:
    energy = operator.row_energy
    if not np.isfinite(energy).all():
        row = np.flatnonzero(~np.isfinite(operator.per_row(energy)))[0]
        raise InputError(
            f"A holds NaN, infinity or a value beyond 1e150 in row {row}. "
            "Correct that row, or remove it from A and y."
        )
    if not energy.any():
        raise InputError("A is zero, so y says nothing about x. Check how A was built or loaded.")
    return energy


def lit_rows(operator: Operator) -> Array | None:
    return None if operator.row_energy.all() else operator.per_row(operator.row_energy > 0)


def balance(energy: Array) -> Array | None:
    """Factors that make rows of this energy alike, or None if they are."""
    if unevenness(energy) < UNEVEN:
        return None
    mean = energy.mean(dtype=float)  # y is scaled by their squares, which must be exact
    return np.sqrt(mean / np.where(energy > 0, energy, mean))


def in_pixel_units(operator: Operator, even_rows: bool) -> Preconditioned:
    """For a prior, which needs a z that is x in other units."""
    return diagonally_scaled(operator, 1, real=True, scale_rows=even_rows, scale_columns=False)


def diagonally_scaled(
    operator: Operator,
    vectors: int,
    *,
    real: bool,
    scale_rows: bool = True,
    scale_columns: bool,
    support: Array | None = None,
) -> Preconditioned:
    """Rows and columns brought to equal norms, as asked; with neither, just a change of units."""
    m, n = operator.shape
    # A real x has no real spectrum to work on.
    outer, (operator, fourier) = operator, (operator, None) if real else operator.in_own_basis()
    compact, restore = operator.compact(vectors)
    energy = checked_row_energy(operator)
    rows = balance(energy) if scale_rows else None
    weight = np.ones(1) if rows is None else rows**2
    if scale_columns:
        column_energy = operator.column_energy(weight)
        seen = column_energy > 1e-24 * column_energy.max()
        # Entries in faint light are solved for, but not scaled up as far as the others.
        floor = operator.faint * column_energy[seen].mean()
        reached = well_lit(column_energy) if floor else seen
        if support is not None:  # what lies outside it is known, and so as good as seen
            seen, reached = seen & support.ravel(), reached | ~support.ravel()
        columns = Diagonal(np.sqrt(m / (column_energy[seen] + operator.damping * floor)), seen)
    else:
        columns = Diagonal(np.sqrt([n / np.mean(energy * weight)]), np.ones(n, bool))
        reached = columns.seen
    # The units of A and P cancel here, so that single precision meets neither.
    size = np.sqrt(columns.mean_square) if compact is not operator else 1.0
    factors = restore * size if rows is None else restore * size * rows
    if len(factors) == 1:
        fast = Rescaled(compact, None, Diagonal(columns.scale * restore, columns.seen))
    else:
        fast = Rescaled(compact, factors, Diagonal(columns.scale / size, columns.seen))
    exact = Rescaled(operator, rows, columns)
    white = operator.diagonal_gram and scale_columns and not operator.faint
    white &= operator.in_own_basis()[1] is None
    if fourier is not None:
        columns, reached = (
            DiagonalInSpectrum(columns.scale, columns.seen, fourier),
            np.ones(n, bool),
        )
    if (region := outer.region()) is not None:
        reached = reached & region
    return Preconditioned(exact, fast, columns, reached, exact.rows, lit_rows(operator), white)
