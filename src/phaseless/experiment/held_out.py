"""A second solve without some measurements, to see how well they are predicted."""

from dataclasses import dataclass

import numpy as np

from phaseless.arrays import Array
from phaseless.errors import InputError
from phaseless.experiment.assembly import Experiment
from phaseless.experiment.frames import selection
from phaseless.operators import Operator
from phaseless.studies.validation import Validation, validate

_FEWEST_FRAMES = 5


@dataclass(frozen=True)
class HoldOut:
    held: float | Array
    by: str

    @staticmethod
    def of(experiment: Experiment, wanted: str) -> "HoldOut":
        """`wanted` is a share such as 0.15, or numbers and ranges of frames."""
        count = len(experiment.y)
        if "." not in wanted:
            held = selection(wanted, count, "--hold-out")
            if len(held) == count:
                raise InputError(f"--hold-out {wanted} leaves no frame to solve from.")
            whole = experiment.has_frames or (
                isinstance(experiment.A, Operator) and experiment.y.ndim > 1
            )
            return HoldOut(held, "frame" if whole else "measurement")
        if not wanted.replace(".", "", 1).isdecimal() or not 0 < float(wanted) <= 0.9:
            raise InputError(
                f"--hold-out is {wanted}, but a share must be above 0 and at most 0.9."
            )
        if not experiment.has_frames or count < _FEWEST_FRAMES:
            return HoldOut(float(wanted), "measurement")
        # Evenly, so that each frame lies between others that were used.
        number = max(1, int(float(wanted) * count))
        return HoldOut(((np.arange(number) + 0.5) * count / number).astype(int), "frame")

    def run(self, experiment: Experiment) -> Validation:
        A, y, options = experiment.A, experiment.y, experiment.options
        return validate(A, y, hold_out=self.held, by=self.by, **options)
