"""DeepInverse's spectral start and gradient descent on amplitudes, tuned in its favour.

It is told the truth: the search below finds the power iterations, the step size and the fewest
steps that bring the median system to the wanted error. Only the best such run is timed.
"""

import deepinv
import numpy as np
import torch
from deepinv.optim.phase_retrieval import spectral_methods

from benchmarks.timing import seconds
from phaseless import relative_error
from phaseless.operators import CodedDiffraction


def _physics(A, single):
    """Scaled so that BᴴB is about the identity; and what takes y to that scale."""
    if isinstance(A, CodedDiffraction):
        scale = len(A.masks) ** -0.5
        masks = torch.asarray(A.masks * scale, dtype=torch.cfloat if single else torch.cdouble)
        conjugates = masks.conj().resolve_conj()
        B = deepinv.physics.LinearPhysics(
            lambda x, **_: torch.fft.fft2(masks * x[:, None], norm="ortho"),
            lambda u, **_: (conjugates * torch.fft.ifft2(u, norm="ortho")).sum(1),
        )
    else:
        scale, kind = len(A) ** -0.5, np.promote_types(A.dtype, np.float32)
        M = (
            torch.asarray(
                A.astype(kind.char.replace("d", "f").replace("D", "F") if single else kind)
            )
            * scale
        )
        B = deepinv.physics.LinearPhysics(
            lambda x, **_: x @ M.T, lambda u, **_: (u.conj() @ M).conj()
        )
    return deepinv.physics.PhaseRetrieval(B), scale**2


def _solve(A, y, single, power, pace, steps, is_there=None):
    physics, unit = _physics(A, single)
    y = torch.asarray(y * unit, dtype=torch.float32 if single else torch.float64).contiguous()
    seed = physics.B_adjoint(
        y.to(
            y.dtype
            if np.isrealobj(A) and not isinstance(A, CodedDiffraction)
            else y.dtype.to_complex()
        )
    )
    torch.manual_seed(0)
    x = spectral_methods(y, physics, torch.randn_like(seed), power, lamb=3.0, early_stop=False)
    axes = tuple(range(1, x.dim()))
    x = x * (y.flatten(1).sum(1).sqrt() / x.flatten(1).norm(dim=1)).view(-1, *[1] * len(axes))
    fidelity = deepinv.optim.AmplitudeLoss()
    for step in range(1, steps + 1):
        x = x - pace * fidelity.grad(x, y, physics)
        if is_there and is_there(x.resolve_conj().numpy(), axes):
            return step
    return None


def best_time(A, y, x, error):
    """Seconds for y and x with a leading batch axis; NaN if it never gets there."""

    def is_there(z, axes):
        return np.median(relative_error(z, x, axes)) <= error

    times, limit = [], 250
    for power, pace in ((30, 0.7), (30, 0.5), (15, 0.7), (60, 0.7)):
        run = A, y, error >= 1e-5, power, pace
        if steps := _solve(*run, limit, is_there):
            limit = steps + 15
            times.append(
                min(
                    seconds(lambda run=run, steps=steps: _solve(*run, steps))
                    for _ in range(1 + 9 * (y.size < 1e4))
                )
            )
    return min(times, default=np.nan)
