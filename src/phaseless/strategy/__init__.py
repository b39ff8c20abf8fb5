"""The default strategy: a table of stages, one driver, and one rule for choosing between models."""

from phaseless.strategy.candidate import Candidate, Effort
from phaseless.strategy.driver import Stage
from phaseless.strategy.table import Strategy

__all__ = ["Candidate", "Effort", "Stage", "Strategy"]
