"""The thresholds that several parts of the strategy share. A stage's own stand above its code."""

# Relative errors, as a fit estimates them.
SURE = 0.1
"""Half of what any local minimum shows, so that no start could end in a far better place."""
NEAR = 0.2
"""Local minima of Gaussian problems begin here. A better fit is a good start for a richer model."""
LOST = 0.3
"""Beyond this, a fit holds too little of x to tell anything about the noise or the model."""
OVERFITTED = 0.15
"""Local minima of sparse and low-rank fits show more, once the choice of model is counted in."""
UNRELATED = 2**0.5
"""The error of an x that has nothing to do with the truth."""

# Residuals of the amplitudes, relative to those measured.
LOOSEST = 1e-3
"""A looser fit could not be told from a wrong one, so no `tol` stops a descent sooner."""
ROUGH = 1e-4
"""A descent that gets this close has found its minimum, and need only be finished."""
ROUNDING = 1e-14
"""What double precision leaves of an exact fit."""

MOST_STEPS = 400
"""A descent that is not done by then is crawling, and a new start is the quicker way."""
TESTABLE = 20
"""With fewer degrees of freedom, one fit cannot be told from a better one."""
