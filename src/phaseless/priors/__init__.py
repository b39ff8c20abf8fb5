"""What is known of x. Pass one of these, or a list of them, as `prior=`."""

from phaseless.priors.base import Prior
from phaseless.priors.bounds import Bounds
from phaseless.priors.denoiser import Denoiser
from phaseless.priors.sparse import Sparse
from phaseless.priors.support import Support
from phaseless.priors.total_variation import TotalVariation

__all__ = ["Bounds", "Denoiser", "Prior", "Sparse", "Support", "TotalVariation"]
