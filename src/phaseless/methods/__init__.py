"""How to step. Pass a name from `METHODS`, or a configured object, as `method=`."""

from phaseless.methods.base import Method, State
from phaseless.methods.lbfgs import LBFGS
from phaseless.methods.message_passing import VAMP
from phaseless.methods.wirtinger import TWF, WF
from phaseless.problem import Problem

METHODS: dict[str, Method] = {"twf": TWF(), "wf": WF(), "lbfgs": LBFGS(), "vamp": VAMP()}

__all__ = ["LBFGS", "METHODS", "TWF", "VAMP", "WF", "Method", "Problem", "State"]
