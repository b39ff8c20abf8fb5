"""[solve] and [prior] as keywords of `solve`."""

import re
from collections.abc import Mapping
from dataclasses import is_dataclass, replace
from typing import Any

from phaseless import priors
from phaseless.errors import InputError, choose
from phaseless.experiment.arguments import arguments, call
from phaseless.experiment.settings import Settings
from phaseless.initializers import STARTS
from phaseless.likelihoods.noise import NOISES
from phaseless.methods import ALL_METHODS
from phaseless.solve import solve

_CONFIGURABLE: dict[str, Mapping[str, Any]] = {
    "method": ALL_METHODS,
    "init": STARTS,
    "noise": NOISES,
}
_ELSEWHERE = "A", "y", "amplitudes", "mask", "prior", "callback", "client"


def solve_options(table: Settings, knowledge: Settings) -> dict[str, Any]:
    table = {"rng" if key == "seed" else key: value for key, value in table.items()}
    objects = {
        key: _configured(key, table.pop(key))
        for key in _CONFIGURABLE
        if isinstance(table.get(key), dict) and "file" not in table[key]
    }
    if knowledge:
        objects["prior"] = [_prior(name, settings) for name, settings in knowledge.items()]
    return arguments(solve, table, "[solve]", _ELSEWHERE) | objects


def _configured(key: str, table: Settings) -> Any:
    """As in method = { name = "twf", line_search = true }."""
    table = dict(table)
    plain: Any = choose(key, table.pop("name", "auto"), _CONFIGURABLE[key])
    assert is_dataclass(plain) and not isinstance(plain, type)
    return replace(plain, **arguments(type(plain), table, key))


def _prior(name: str, table: Any) -> Any:
    known = {
        re.sub(r"(?<=.)(?=[A-Z])", "-", title).lower(): getattr(priors, title)
        for title in priors.__all__
        if title not in ("Denoiser", "Prior")  # an experiment file runs no code
    }
    prior = choose("prior", name.replace("_", "-"), known)
    if not isinstance(table, dict):
        raise InputError(f"A prior is a table: write [prior.{name}], with any keys under it.")
    return call(prior, table, f"[prior.{name}]")
