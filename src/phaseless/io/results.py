"""A `Result` as named arrays, and back. docs/files.md describes the format."""

import json
import platform
import zipfile
import zlib
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from phaseless.arrays import Array, Shape
from phaseless.data.layout import Layout
from phaseless.diagnostics.rings import Resolution
from phaseless.diagnostics.verdict import Status
from phaseless.errors import InputError
from phaseless.io.write import Record
from phaseless.jobs.solutions import Hypothesis, Refinement, Solutions
from phaseless.operators.base import Operator
from phaseless.operators.coordinates import DiagonalInSpectrum, Fourier
from phaseless.result import NO_DATA, Result
from phaseless.runtime import memory
from phaseless.version import __version__

FORMAT_VERSION = 1

_FIELDS = "x converged residual error_estimate iterations passes seen message history"
_DAMAGE = (
    OSError,
    ValueError,
    EOFError,
    KeyError,
    TypeError,
    zipfile.BadZipFile,
    zlib.error,
    MemoryError,
)
_IN_SOLUTIONS = {  # name in the file: field of `Solutions`, for what has a value for each system
    "residual": "residual",
    "error_estimate": "error",
    "iterations": "iterations",
    "passes": "passes",
    "measurements_used": "used",
    "noise_flat_variance": "flat_variance",
    **{
        f"noise_{n}": n
        for n in ("gain", "read_noise", "relative", "background", "outliers", "reference")
    },
}


def record(result: Result) -> Record:
    """Arrays of numbers or text."""
    import scipy

    solutions, operator, batch = result._solutions, result.operator, result._layout.batch
    arrays: Record = {"format_version": FORMAT_VERSION, "phaseless_version": __version__}
    arrays |= {name: getattr(result._on_host, name) for name in _FIELDS.split()}
    arrays |= {f"noise_{f.name}": getattr(result.noise, f.name) for f in fields(result.noise)}
    arrays |= {f"instrument_{k}": v for k, v in operator.parameters.items()}
    arrays |= {f"instrument_{k}": v for k, v in operator.setup.items()}
    arrays |= {f"instrument_{k}": v for k, v in operator.readings(arrays["x"]).items()}
    for name, change in solutions.calibration.items():
        arrays |= {f"calibration_{name}_{k}": v for k, v in change._asdict().items()}
    if (resolution := solutions.resolution) is not None:
        arrays |= {f"resolution_{name}": curve for name, curve in vars(resolution).items()}
        arrays["resolution"] = resolution.period
    band = solutions.passband
    hypothesis = {
        "frame_shape": operator.output_shape,
        "batch_leads": result._layout.leading,
        "real": solutions.hypothesis.real,
        "reference": solutions.hypothesis.reference,
        "rank": solutions.hypothesis.rank,
        "twins": operator.has_twins,
        "centred": band is not None and getattr(band.transform, "centred", False),
        "findings": sorted(solutions.findings),
        "remarks": solutions.remarks,
        "mixup": solutions.mixup,
        "fitted": solutions.fitted,
        "calibrated": [*solutions.calibration],
    }
    versions = {
        "python": platform.python_version(),
        "numpy": np.__version__,
        "scipy": scipy.__version__,
    }
    arrays |= {
        "status": np.reshape([status.name for status in solutions.status], batch),
        "up_to_conjugation": result.up_to_conjugation,
        "pixel_size": operator.pixel_size,
        "measurements_used": solutions.used.reshape(batch),
        "noise_flat_variance": solutions.flat_variance.reshape(batch),
        "outlier_places": np.concatenate(solutions.outlier_places, axis=1)
        if solutions.outlier_places
        else None,
        "passband": None if band is None else band.seen,
        "settings": json.dumps(result.settings),
        "versions": json.dumps(versions),
        "model": json.dumps(hypothesis),
    }
    return {name: np.asarray(value) for name, value in arrays.items() if value is not None}


def load_result(path: str | Path) -> Result:
    """Read what `Result.save`, the command line or a checkpoint wrote as .npz or .h5."""
    return from_record(read_record(Path(path)), path)


def read_record(path: Path) -> Record:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        if path.suffix.lower() in (".h5", ".hdf5"):
            import h5py

            with h5py.File(path) as file:
                memory.require(sum(data.nbytes for data in file.values()), str(path))
                texts = {
                    k: np.array(v.asstr()[()], str) for k, v in file.items() if v.dtype.kind == "O"
                }
                return {name: np.asarray(data[()]) for name, data in file.items()} | texts
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            memory.require(sum(entry.file_size for entry in archive.zip.infolist()), str(path))
            return dict(archive)
    except InputError:
        raise
    except (*_DAMAGE, AttributeError) as error:
        raise InputError(f"{path} is damaged, or is no .npz or .h5 file of a result.") from error


def from_record(arrays: Record, path: str | Path) -> Result:
    try:
        if arrays["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{path} is from phaseless {arrays['phaseless_version']}: upgrade to read it."
            )
        return _result(arrays)
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{path} holds no whole result of phaseless ({error!r}).") from error


def _result(arrays: Record) -> Result:
    told = json.loads(str(arrays["model"]))
    layout, shape = Layout(arrays["status"].shape, told["batch_leads"]), arrays["seen"].shape
    hypothesis = Hypothesis(
        told["real"], told["reference"], arrays.get("noise_drift"), told["rank"]
    )
    values = {field: arrays[name].ravel() * 1.0 for name, field in _IN_SOLUTIONS.items()}
    solutions = Solutions(
        hypothesis,
        x=(layout.stack_modes if hypothesis.rank else layout.stack)(arrays["x"]),
        seen=arrays["seen"].ravel(),
        status=np.array([Status[name] for name in arrays["status"].flat]),
        **values,
        outlier_places=[tuple(arrays["outlier_places"])] if "outlier_places" in arrays else [],
        findings=set(told["findings"]),
        remarks=told["remarks"],
        mixup=told.get("mixup"),
        fitted=tuple(told.get("fitted", ())),
        calibration={
            name: Refinement(*(arrays[f"calibration_{name}_{k}"][()] for k in Refinement._fields))
            for name in told.get("calibrated", ())
        },
    )
    if "resolution" in arrays:
        solutions.resolution = Resolution(arrays["resolution"])
        for name in Resolution.__annotations__:
            setattr(solutions.resolution, name, arrays[f"resolution_{name}"])
    if "passband" in arrays:
        fourier = Fourier(shape, told["centred"])
        solutions.passband = DiagonalInSpectrum(np.ones(1), arrays["passband"], fourier)
    operator = _Described(shape, tuple(told["frame_shape"]), told["twins"], arrays)
    story = str(arrays["message"]), arrays["history"], json.loads(str(arrays["settings"]))
    return Result.assembled(solutions, layout, operator, bool(arrays["up_to_conjugation"]), *story)


class _Described(Operator):
    """What a file keeps of an operator: its shapes and its fitted parameters."""

    def __init__(
        self, input_shape: Shape, output_shape: Shape, twins: bool, arrays: Record
    ) -> None:
        self.input_shape, self.output_shape, self.dtype = (
            input_shape,
            output_shape,
            arrays["x"].dtype,
        )
        self.has_twins = twins
        self.pixel_size = float(arrays["pixel_size"]) if "pixel_size" in arrays else None
        self.parameters = {
            k.removeprefix("instrument_"): v
            for k, v in arrays.items()
            if k.startswith("instrument_")
        }

    def forward_block(self, z: Array, rows: slice) -> Array:
        raise InputError(NO_DATA)

    def adjoint_block(self, u: Array, rows: slice, out: Array) -> None:
        raise InputError(NO_DATA)

    def twins(self, x: Array, near: Array) -> Any:
        raise InputError(NO_DATA)
