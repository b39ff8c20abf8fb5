"""The one noise model, and the names for its common cases."""

from dataclasses import dataclass
from typing import Any

from phaseless.errors import InputError, choose


@dataclass(frozen=True, eq=False)
class Noise:
    """y_i = drift_i · |a_i x + reference|² + background + noise, or else an outlier.

    At a mean of μ, the noise has the variance (read_noise² + gain · μ + (relative · μ)²) / weights.
    A parameter that is None is found from the data; 0 or False rules its term out.
    """

    gain: float | None = None
    """Units of y for each photon."""
    read_noise: float | None = None
    """In units of y."""
    relative: float | None = None
    """Noise in proportion to the signal, which is how an imperfect A shows."""
    outliers: bool | None = None
    drift: bool | None = None
    """A gain for each row that the systems of a batch share."""
    reference: bool | None = None
    """A field for each system that no pattern changes."""
    weights: Any = None
    """Relative inverse variances, shaped like `mask`."""

    def __post_init__(self) -> None:
        terms = {"gain": self.gain, "read_noise": self.read_noise, "relative": self.relative}
        for name, value in terms.items():
            if value is not None and not 0 <= value < float("inf"):
                raise InputError(f"{name} is {value!r}, but must be 0 or more; None fits it.")
        if all(value == 0 for value in terms.values()):
            raise InputError("gain, read_noise and relative are all 0. Leave one to be fitted.")


_PLAIN: dict[str, Any] = {"relative": 0, "outliers": False, "drift": False, "reference": False}
NOISES = {
    "auto": Noise(),
    "poisson": Noise(read_noise=0, **_PLAIN),
    "gaussian": Noise(gain=0, **_PLAIN),
    "camera": Noise(**_PLAIN),
    "outliers": Noise(outliers=True),
}


def as_noise(noise: "str | Noise") -> Noise:
    return noise if isinstance(noise, Noise) else choose("noise", noise, NOISES)
