"""The table of stages. `python -m benchmarks stages` shows what each of them gains."""

from dataclasses import dataclass, replace

from phaseless.errors import choose
from phaseless.strategy.candidate import Effort
from phaseless.strategy.driver import Stage
from phaseless.strategy.stages import (
    calibration,
    descent,
    evidence,
    held_out,
    instruments,
    microscopes,
    patterns,
    projections,
    regularised,
    retries,
    scans,
    scrutiny,
    sparse,
    spectrograms,
    uniqueness,
)

_, SEARCH, DESCENT, LIKELY, UNLIKELY, EVIDENCE = Effort

STAGES = (
    Stage("scan", scans.search, scans.is_a_scan, SEARCH),
    Stage("microscope", microscopes.search, microscopes.is_a_microscope, SEARCH),
    Stage("first guess", instruments.first_guess, instruments.needs_a_guess, SEARCH),
    Stage("calibration", calibration.calibrate, calibration.follows_a_guess, SEARCH),
    Stage("rounds", instruments.descend_in_rounds, instruments.is_ill_conditioned, SEARCH),
    Stage("several starts", calibration.several_starts, calibration.needs_a_start, SEARCH),
    Stage("spectrogram", spectrograms.search, spectrograms.is_a_sound, SEARCH),
    Stage("pattern", patterns.search, patterns.is_a_hard_pattern, SEARCH),
    Stage("projections", projections.search, projections.is_rugged, SEARCH),
    Stage("sparse support", sparse.find_support, sparse.is_sparse, SEARCH),
    Stage("regularisation", regularised.regularise, regularised.has_regularisers, SEARCH),
    Stage("twists", spectrograms.untwist, spectrograms.is_unsearched, DESCENT),
    Stage("descent", descent.descend, descent.has_no_fit, DESCENT),
    Stage("above the floor", retries.above_floor, retries.may_have_floor, LIKELY),
    Stage("renew a mode", retries.renew_weakest_mode, retries.may_lack_a_mode, LIKELY),
    Stage("robust search", retries.robust, retries.has_outliers, LIKELY),
    Stage("message passing", retries.pass_messages, retries.is_lost_in_white, LIKELY),
    Stage("restarts", retries.restart_thrice),
    Stage("vary a mode", retries.vary_weakest_mode, retries.has_a_loose_mode, LIKELY),
    Stage("dim robust searches", retries.robust_from_dim, retries.may_have_outliers, UNLIKELY),
    Stage("random restarts", retries.restart_at_random, retries.is_promising, UNLIKELY),
    Stage("bold messages", retries.pass_bold_messages, retries.is_scarce_in_white, UNLIKELY),
    Stage("confirmation", scrutiny.confirm, scrutiny.may_be_a_local_minimum, EVIDENCE),
    Stage("own likelihood", descent.maximise_own, descent.has_own_likelihood, EVIDENCE),
    Stage("structure", evidence.note_structure, evidence.always, EVIDENCE),
    Stage("peak", patterns.note_peak, patterns.may_have_a_peak, EVIDENCE),
    Stage("uniqueness", uniqueness.challenge, uniqueness.may_have_rivals, EVIDENCE),
    Stage("alternatives", uniqueness.try_alternatives, uniqueness.may_have_alternatives, EVIDENCE),
    Stage("sharpening", descent.sharpen, descent.is_blunt, EVIDENCE),
    Stage("curvature", scrutiny.note_curvature, scrutiny.may_have_soft_directions, EVIDENCE),
    Stage("remainder", scrutiny.note_remainder, scrutiny.is_constrained, EVIDENCE),
    Stage("hidden mode", evidence.note_hidden_mode, evidence.may_hide_a_mode, EVIDENCE),
    Stage("held-out frames", held_out.hold_out, held_out.has_frames, EVIDENCE),
    Stage("misfit", evidence.note_misfit, evidence.is_noisy, EVIDENCE),
    Stage("soft directions", evidence.note_movement, evidence.took_rounds, EVIDENCE),
    Stage("overfitting", sparse.note_overfitting, sparse.is_overfitted, EVIDENCE),
)


@dataclass(frozen=True)
class Strategy:
    """The default strategy, or one with other stages. Pass it to `solve` as `method=`."""

    stages: tuple[Stage, ...] = STAGES

    def with_stage(self, stage: Stage) -> "Strategy":
        """Add a stage after the others of its effort."""
        return replace(self, stages=tuple(sorted([*self.stages, stage], key=lambda s: s.effort)))

    def without(self, name: str) -> "Strategy":
        """Leave a stage out. Every strategy needs "descent"."""
        optional = {stage.name: stage for stage in self.stages if stage.effort != DESCENT}
        dropped = choose("stage", name, optional)
        return replace(self, stages=tuple(stage for stage in self.stages if stage is not dropped))
