"""The default strategy. It composes starts, methods and diagnostics."""

from phaseless.auto.strategy import solve_automatically

__all__ = ["solve_automatically"]
