"""Settings in; the operator, the measurements and the options out."""

from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np

from phaseless.arrays import Array, Shape, numeric
from phaseless.errors import InputError, choose
from phaseless.experiment.arguments import arguments, call
from phaseless.experiment.frames import Preparation, selection
from phaseless.experiment.instruments import KINDS, RECIPES, Kind, from_phases, raster
from phaseless.experiment.layouts import stated_in
from phaseless.experiment.options import solve_options
from phaseless.experiment.orientation import (
    one_for_each_frame,
    pick_matrix,
    pick_measurements,
    turning,
)
from phaseless.experiment.settings import Settings, located, merged, sections
from phaseless.experiment.units import electron_wavelength
from phaseless.experiment.values import converted, single
from phaseless.instruments.optics import positive
from phaseless.io.read import Contents
from phaseless.priors import Support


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
        raw = data.pop("shape", None), data.pop("dtype", None)
        contents = _contents(data.pop("y", None), "[data]", "y", *raw)
        if kind.per_frame == "A" and not isinstance(instrument.get("A"), dict):
            matrices = _contents(instrument.get("A"), "[instrument]", "kind, or a matrix A")
            instrument["A"], contents = pick_matrix(matrices, contents)
        if kind.per_frame == "scan" and "scan" not in instrument:
            cubes = {
                entry.shape[:2] for entry in contents.choices().values() if len(entry.shape) == 4
            }
            instrument |= {"scan": [*cubes.pop()]} if len(cubes) == 1 else {}
        values = geometry(kind, instrument)
        if _is_matrix_stack(values, contents):
            kind = Kind(from_phases)
        if kind is KINDS["bragg"]:
            A, y = _rocking_curve(values, contents, data, options.get("saturation", "auto"))
            return Experiment(A, y, {"prior": Support()} | options | {"saturation": None}, False)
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
    if kind.per_frame == "scan" and "scan" in table:
        computed["scan"] = raster(table["scan"])
    if "voltage" in table and "wavelength" in signature(kind.build).parameters:
        if "wavelength" in table:
            raise InputError("[instrument] has both wavelength and voltage. Leave one out.")
        volts = single("voltage", converted("voltage", table["voltage"], "voltage", scalar=True))
        positive(voltage=volts)
        table = {key: value for key, value in table.items() if key != "voltage"}
        computed["wavelength"] = np.asarray(electron_wavelength(volts))
    return arguments(kind.build, table | computed, "[instrument]", ["shape", "beam"])


def build(kind: Kind, values: dict[str, Any], shape: Shape) -> Any:
    takes_shape = "shape" in signature(kind.build).parameters
    return kind.build(**values, **({"shape": shape} if takes_shape else {}))


def _completed(settings: Settings) -> Settings:
    """Add what the file of y says of the experiment, where the user has not said otherwise."""
    instrument, data = settings["instrument"], settings["data"]
    kind = instrument.get("kind", "matrix" if "A" in instrument else None)
    if not (stated := stated_in(data.get("y"), kind)):
        return settings
    described = stated.get("instrument", {})
    if "voltage" in instrument:
        described.pop("wavelength", None)
    if "center" in data or (kind or described.get("kind")) != "ptychography":
        stated["data"].pop("beam", None)
    return sections(merged(stated, settings, {"data": {"y": stated["data"]["y"]}}))


def _contents(source: Any, section: str, key: str, *raw: Any) -> Contents:
    if isinstance(source, str) and source:
        return Contents.of(located(source), *raw)
    if isinstance(source, list) and all(isinstance(file, str) for file in source):
        return Contents.of([located(file) for file in source], *raw)
    raise InputError(f"{section} needs {key}: the name of a file, in quotes.")


def _prepared(
    kind: Kind, values: dict[str, Any], contents: Contents, data: Settings, saturation: Any
) -> tuple[Array, dict[str, Any]]:
    """Return y and its options. The instrument's `values` follow the frames, crop and binning."""
    key, axis = kind.per_frame, data.pop("frame_axis", None)
    keys = arguments(Preparation, data, "[data]")
    rows: Any = key and one_for_each_frame(key, values[key], axis, contents.label)
    count = rows.shape[0] if key else None
    saved = pick_measurements(contents, count, 3 if kind.camera_pixel else 1, "frames" in keys)
    turn = turning(saved.shape, count, axis, contents.label, pictures=bool(kind.camera_pixel))
    raw = saved[None] if count == 1 and kind.camera_pixel and saved.ndim == 2 else turn(saved)
    alike: dict[str, Any] = {
        k: turn(v) for k, v in keys.items() if getattr(v, "shape", None) == saved.shape
    }
    preparation = Preparation(**keys | alike)
    if key and count in raw.shape[: 1 if key == "A" else -1]:
        values[key] = (
            rows if preparation.frames is None else rows[preparation.chosen(rows.shape[0])]
        )
    elif key and preparation.frames is not None and len(preparation.chosen(len(raw))) == count:
        values[key] = rows
    elif key:
        raise InputError(
            f"y has shape {saved.shape} in {contents.label}, but {key} has shape {rows.shape}: "
            f"they must agree in the number of frames or rows. Check that {key} belongs to this "
            f"y, and is not transposed; if y has more, choose {count} of them by frames."
        )
    if kind.camera_pixel:
        pixel = numeric(values[kind.camera_pixel], kind.camera_pixel)
        values[kind.camera_pixel] = pixel * preparation.bin
    if preparation.beam is not None:
        if "beam" not in signature(kind.build).parameters:
            raise InputError("Only a far-field scan takes beam. To move the frames, give center.")
        values["beam"] = preparation.prepared_beam(raw)
    return preparation.apply(raw, saturation)


def _rocking_curve(
    values: dict[str, Any], contents: Contents, data: Settings, saturation: Any
) -> tuple[Any, Array]:
    """Return the instrument and y about the peak, with NaN for all that is not to be used."""
    kind, cut = KINDS["bragg"], [data.pop(key, None) for key in ("peak_crop", "peak_bin")]
    # With a dark level, the frames become floats in which clipped and masked values are NaN.
    y, _ = _prepared(kind, values, contents, {"dark": 0} | data, saturation)
    if "frames" in data:
        count = pick_measurements(contents, None, 3, True).shape[data.get("frame_axis", 0)]
        if len(strides := np.unique(np.diff(selection(data["frames"], count, "frames")))) != 1:
            raise InputError("The frames of a rocking curve must be evenly spaced.")
        values["rocking_step"] *= strides[0]
    return build(kind, values, y.shape).around_peak(y, *cut)


def _is_matrix_stack(values: dict[str, Any], contents: Contents) -> bool:
    """Whether A (k, m, n) has a matrix for each of k systems: as patterns, k would be too few."""
    shape: Shape = getattr(values.get("A"), "shape", ())
    if len(shape) != 3 or shape[0] >= shape[1] * shape[2]:
        return False
    return any(y.shape in (shape[:2], shape[1::-1]) for y in contents.choices().values())
