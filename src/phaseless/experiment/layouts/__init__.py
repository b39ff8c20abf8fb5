"""Files that describe their own experiment. Each layout gives keys of an experiment file."""

from pathlib import Path
from typing import Any

from phaseless.experiment.layouts import cxi, eiger, ptylab, ptypy
from phaseless.experiment.layouts.fields import Fields
from phaseless.experiment.settings import Settings, located
from phaseless.io.formats import hdf5_offset
from phaseless.io.read import reading, split_source


def describes_instrument(source: str) -> bool:
    """Tell whether a file can be solved with nothing else."""
    return _layout_of(source)[0] not in (None, eiger)


def stated_in(source: Any, kind: Any) -> Settings:
    """Return the settings that a file holds for this kind of instrument, or for its own if None.

    FILE:NAME stands for that array alone, and so states nothing.
    """
    layout, file = _layout_of(source)
    if layout is None or not (layout is eiger or kind is None or kind in layout.KINDS):
        return {}
    found: Settings = layout.settings(file)
    found["data"]["y"] = f"{file.label}:{layout.frames(file)}"
    return found


def _layout_of(source: Any) -> tuple[Any, Any]:
    if not isinstance(source, str) or not source:
        return None, None
    label, name = split_source(located(source))
    with reading(label):
        if name is not None or not Path(label).is_file() or hdf5_offset(Path(label)) is None:
            return None, None
        file = Fields(label)
        return next((m for m in (cxi, ptypy, ptylab, eiger) if m.is_layout_of(file)), None), file
