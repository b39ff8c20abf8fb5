"""solvephase and DeepInverse on a problem of ours."""

import numpy as np


def ratios(ours, A, y, x, error, systems=1, batch=None):
    """Their times over ours. solvephase takes one system, DeepInverse a `batch` (y, x)."""
    from benchmarks import peer_deepinv, peer_solvephase

    times = [peer_solvephase.best_time(A, y, x, error, systems)]
    if A.dtype != bool:  # it cannot find a complex x behind a real A
        y, x = batch or (y[None], x[None])
        times.append(peer_deepinv.best_time(A, y, x, error) * systems / len(y))
    return ", ".join("fails" if np.isnan(time) else f"{time / ours:.1f} ×" for time in times)


def not_run(*problem):
    return "not run"
