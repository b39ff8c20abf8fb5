"""Settings in; the operator, the measurements and the options out."""

from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np

from phaseless.arrays import Array, Shape, numeric
from phaseless.errors import InputError, choose
from phaseless.experiment import cxi
from phaseless.experiment.arguments import arguments, call
from phaseless.experiment.frames import Preparation
from phaseless.experiment.instruments import KINDS, RECIPES, Kind, from_phases
from phaseless.experiment.options import solve_options
from phaseless.experiment.orientation import (
    one_for_each_frame,
    pick_matrix,
    pick_measurements,
    turning,
)
from phaseless.experiment.settings import Settings, located, merged, sections
from phaseless.io.read import Contents


@dataclass(frozen=True)
class Experiment:
    """`solve(A, y, **options)` runs it."""

    A: Any
    y: Array
    options: dict[str, Any]
    has_frames: bool
    """The first axis of y counts pictures that can be held out one by one."""

    @staticmethod
    def of(settings: Settings) -> "Experiment":
        instrument, data, solving, priors = _completed(sections(settings)).values()
        options = solve_options(solving, priors)
        kind = choose("kind of instrument", instrument.pop("kind", "matrix"), KINDS)
        contents = _contents(data.pop("y", None), "[data]", "y")
        if kind.per_frame == "A" and not isinstance(instrument.get("A"), dict):
            matrices = _contents(instrument.get("A"), "[instrument]", "kind, or a matrix A")
            instrument["A"], contents = pick_matrix(matrices, contents)
        values = geometry(kind, instrument)
        if _is_matrix_stack(values, contents):
            kind = Kind(from_phases)
        y, more = _prepared(kind, values, contents, data, options.get("saturation", "auto"))
        A = build(kind, values, y.shape[-2:] if kind.per_frame else y.shape)
        if y.shape != getattr(A, "output_shape", y.shape) == y.shape[::-1]:
            y, more = y.T, {key: np.transpose(v) if key == "mask" else v for key, v in more.items()}
        return Experiment(A, y, options | more, bool(kind.per_frame) and y.ndim > 2)


def geometry(kind: Kind, table: Settings) -> dict[str, Any]:
    """The arguments of an instrument, but for the shape of its frames."""
    computed = {
        key: call(recipe, table[key], key)
        for key, recipe in RECIPES.items()
        if isinstance(table.get(key), dict)
        and next(iter(signature(recipe).parameters)) in table[key]
    }
    return arguments(kind.build, table | computed, "[instrument]", ["shape"])


def build(kind: Kind, values: dict[str, Any], shape: Shape) -> Any:
    takes_shape = "shape" in signature(kind.build).parameters
    return kind.build(**values, **({"shape": shape} if takes_shape else {}))


def _completed(settings: Settings) -> Settings:
    """With what a CXI file knows of its scan."""
    source, instrument = settings["data"].get("y"), settings["instrument"]
    scanned = instrument.get("kind") in ("ptychography", "near-field-ptychography")
    is_cxi = isinstance(source, str) and source.lower().endswith(".cxi")
    if not is_cxi or not (scanned or instrument.keys().isdisjoint({"kind", "A"})):
        return settings
    known = cxi.settings(source)
    return sections(merged(known, settings, {"data": {"y": known["data"]["y"]}}))


def _contents(source: Any, section: str, key: str) -> Contents:
    if isinstance(source, str) and source:
        return Contents.of(located(source))
    if isinstance(source, list) and all(isinstance(file, str) for file in source):
        return Contents.of([located(file) for file in source])
    raise InputError(f"{section} needs {key}: the name of a file, in quotes.")


def _prepared(
    kind: Kind, values: dict[str, Any], contents: Contents, data: Settings, saturation: Any
) -> tuple[Array, dict[str, Any]]:
    """y and its options. The instrument's `values` follow the choice of frames and the binning."""
    key, axis = kind.per_frame, data.pop("frame_axis", None)
    keys = arguments(Preparation, data, "[data]")
    rows: Any = key and one_for_each_frame(key, values[key], axis, contents.label)
    count = rows.shape[0] if key else None
    saved = pick_measurements(contents, count, least_axes=3 if kind.camera_pixel else 1)
    turn = turning(saved.shape, count, axis, contents.label)
    raw = saved[None] if count == 1 and kind.camera_pixel and saved.ndim == 2 else turn(saved)
    if key and count not in raw.shape[: 1 if key == "A" else -1]:
        raise InputError(
            f"y has shape {saved.shape} in {contents.label}, but {key} has shape {rows.shape}: "
            f"they must agree in the number of frames or rows. Check that {key} belongs to this "
            "y, and is not transposed."
        )
    alike: dict[str, Any] = {
        k: turn(v) for k, v in keys.items() if getattr(v, "shape", None) == saved.shape
    }
    preparation = Preparation(**keys | alike)
    if key:
        values[key] = (
            rows if preparation.frames is None else rows[preparation.chosen(rows.shape[0])]
        )
    if kind.camera_pixel:
        pixel = numeric(values[kind.camera_pixel], kind.camera_pixel)
        values[kind.camera_pixel] = pixel * preparation.bin
    return preparation.apply(raw, saturation)


def _is_matrix_stack(values: dict[str, Any], contents: Contents) -> bool:
    """Whether A (k, m, n) has a matrix for each of k systems: as patterns, k would be too few."""
    shape: Shape = getattr(values.get("A"), "shape", ())
    if len(shape) != 3 or shape[0] >= shape[1] * shape[2]:
        return False
    return any(y.shape in (shape[:2], shape[1::-1]) for y in contents.choices().values())
