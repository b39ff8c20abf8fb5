"""`phaseless solve`. Each flag sets one key of an experiment file."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from phaseless.errors import InputError

Force = Annotated[bool, Option("--force", help="Replace the output if it exists.")]

# The flags that are not listed here, and are no concern of the command's own, go to [solve].
_SECTIONS = {
    "instrument": "kind phases",
    "data": """shape dtype scale mask bad_pixels dark flat frames frame_axis center crop bin
        normalize""",
}
_OWN = """files output unwrap report hold_out as_json force assignments prior amplitudes scheduler
    workers"""


def _flag(text: str, metavar: str) -> Any:
    return Option(help=text, metavar=metavar)


def solve(
    context: Context,
    files: Annotated[
        list[str],
        Argument(
            metavar="FILES",
            help="A and Y; or EXPERIMENT.toml; or a scan as CXI, .ptyd or from PtyLab. A and Y "
            'are each FILE, FILE:NAME, a folder or a pattern such as "frames/*.png".',
        ),
    ],
    output: Annotated[
        list[Path] | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="The result as .npz, .mat or .h5; x alone as .npy, .tiff or .csv; or .cxi.",
        ),
    ] = None,
    unwrap: Annotated[bool, Option("--unwrap", help="Write the unwrapped phase too.")] = False,
    report: Annotated[
        Path | None, _flag("An .html page with the verdict and pictures.", "FILE")
    ] = None,
    hold_out: Annotated[
        str | None,
        _flag(
            "Solve again without these frames, and score them: a share (0.15 for a report), "
            "numbers (2,7,12), or none.",
            "WHICH",
        ),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the verdict as JSON.")] = False,
    force: Force = False,
    kind: Annotated[
        str | None, _flag("The instrument, if A is no matrix: see phaseless init.", "NAME")
    ] = None,
    phases: Annotated[
        str | None, _flag("A holds phases: rad, deg, or the level of a whole turn.", "UNIT")
    ] = None,
    shape: Annotated[str | None, _flag("Of one frame, if Y is raw binary.", "ROWS,COLUMNS")] = None,
    dtype: Annotated[str | None, _flag("Of raw binary, such as float32 or >u2.", "TYPE")] = None,
    scale: Annotated[str | None, _flag("What Y holds: intensity, amplitude or dB.", "NAME")] = None,
    amplitudes: Annotated[
        bool, Option("--amplitudes", help="Short for --scale amplitude.")
    ] = False,
    mask: Annotated[str | None, _flag("Flags: True = use.", "FILE")] = None,
    bad_pixels: Annotated[str | None, _flag("Flags: True = leave out.", "FILE")] = None,
    dark: Annotated[str | None, _flag("Dark frames, or a level, to subtract.", "FILE")] = None,
    flat: Annotated[str | None, _flag("Flat frames to divide by.", "FILE")] = None,
    frames: Annotated[
        str | None, _flag("The frames to use, from 0: 6:37 or 0,2,5.", "WHICH")
    ] = None,
    frame_axis: Annotated[
        int | None, _flag("The axis that counts frames, where two could.", "N")
    ] = None,
    center: Annotated[
        str | None, _flag("The pixel to put mid-frame: auto, or ROW,COLUMN.", "PIXEL")
    ] = None,
    crop: Annotated[str | None, _flag("The pixels to keep: 96, or ROWS,COLUMNS.", "SIZE")] = None,
    bin: Annotated[int | None, _flag("Add up N × N pixels.", "N")] = None,
    normalize: Annotated[
        bool | None, Option("--normalize", help="Scale each frame to a mean of 1.")
    ] = None,
    method: Annotated[str | None, _flag("auto, or a published method such as twf.", "NAME")] = None,
    init: Annotated[str | None, _flag("A start by name, or a file with a guess.", "START")] = None,
    domain: Annotated[str | None, _flag("auto, real, complex or nonnegative.", "NAME")] = None,
    tol: Annotated[float | None, _flag("The wanted relative error of x.", "ERROR")] = None,
    noise: Annotated[
        str | None, _flag("auto, poisson, gaussian, camera or outliers.", "NAME")
    ] = None,
    background: Annotated[str | None, _flag("auto, a number or a file.", "LEVEL")] = None,
    saturation: Annotated[float | None, _flag("The value at which Y is clipped.", "LEVEL")] = None,
    refine: Annotated[
        str | None, _flag("auto, none, or some of gains,shifts,pupil,probe.", "NAMES")
    ] = None,
    prior: Annotated[
        list[str] | None, _flag("support, sparse, bounds or total-variation; may repeat.", "NAME")
    ] = None,
    rank: Annotated[str | None, _flag("The incoherent modes of x: a number, or auto.", "R")] = None,
    max_iter: Annotated[int | None, _flag("A limit on the steps of each system.", "N")] = None,
    seed: Annotated[int | None, _flag("Another seed for the starts.", "N")] = None,
    progress: Annotated[bool | None, Option(help="Show a bar. By default, on a terminal.")] = None,
    device: Annotated[str | None, _flag("cuda, or cuda:N, for a GPU.", "NAME")] = None,
    memory_limit: Annotated[
        str | None, _flag("Such as 2GB. By default, 80% of what is free.", "SIZE")
    ] = None,
    scheduler: Annotated[
        str | None, _flag("A Dask scheduler, whose workers share the work.", "ADDRESS")
    ] = None,
    workers: Annotated[
        int | None, Option(min=1, metavar="N", help="Start so many Dask workers here.")
    ] = None,
    checkpoint: Annotated[
        str | None, _flag("Keep what is solved there, and go on from it.", "FOLDER")
    ] = None,
    out: Annotated[
        str | None, _flag("Stream an x too large for the memory to a .npy file.", "FILE")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        Option(
            "--set", metavar="SECTION.KEY=VALUE", help="Any key of an experiment file; may repeat."
        ),
    ] = None,
) -> int:
    """Recover x from measurements Y ≈ |Ax|², and say whether it is right."""
    from phaseless.cli.run import Destinations, run
    from phaseless.experiment.settings import assignment, merged
    from phaseless.runtime.cluster import connected

    flags = {key: value for key, value in context.params.items() if key not in _OWN.split()}
    if amplitudes:
        if scale not in (None, "amplitude"):
            raise InputError(f"--amplitudes contradicts --scale {scale}. Leave one out.")
        flags["scale"] = "amplitude"
    names = refine and refine.replace(",", " ").split()
    flags["refine"] = refine if refine == "auto" else [] if refine == "none" else names
    flags["rank"] = int(rank) if rank and rank.isdecimal() else rank
    given = {
        name: {key: flags.pop(key) for key in keys.split()} for name, keys in _SECTIONS.items()
    }
    given |= {"solve": flags, "prior": {name: {} for name in prior or ()}}
    layers = [given, *map(assignment, assignments or ())]
    settings = merged(_from_files(files, merged(*layers)["instrument"].get("kind")), *layers)

    if not (output or report or as_json or out):
        if len(files) > 1:
            raise InputError("Say where the result should go: --output, --report or --json.")
        destinations = Destinations.named_after(files[0])
    else:
        destinations = Destinations(output or [], report, force)
    destinations = replace(destinations, unwrap=unwrap)
    destinations.check()
    with connected(scheduler, workers) as client:
        return run(settings, destinations, hold_out, as_json, " ".join(files[:2]), client)


def _from_files(files: list[str], kind: Any) -> dict[str, Any]:
    """One file holds it all, or the first describes the instrument and the rest are the frames."""
    from phaseless.errors import choose
    from phaseless.experiment.instruments import KINDS
    from phaseless.experiment.layouts import describes_instrument
    from phaseless.experiment.settings import merged, read

    first, *rest = files
    data = {"data": {"y": rest if len(rest) > 1 else files[-1]}}
    if first.lower().endswith(".toml"):
        return merged(read(Path(first)), data if rest else {})
    if not rest and (kind not in (None, "matrix") or describes_instrument(first)):
        return data
    key = choose("kind of instrument", kind or "matrix", KINDS).per_frame
    if key is None:
        raise InputError(f"For {kind}, name only the measurements, and give the rest by --set.")
    return {"instrument": {key: first}} | data
