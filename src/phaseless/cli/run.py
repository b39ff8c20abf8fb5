"""The steps of `phaseless solve`: check the destinations, read, solve, write, tell."""

import json
import sys
import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from phaseless.cli.verdict import as_data, print_verdict
from phaseless.errors import ConvergenceWarning, InputError, SamplingWarning
from phaseless.experiment.assembly import Experiment
from phaseless.experiment.held_out import HoldOut
from phaseless.experiment.settings import Settings, flattened
from phaseless.io.destinations import check_destination, free_name, write_file
from phaseless.io.read import split_source
from phaseless.io.write import WRITERS, save
from phaseless.operators import RockingCurve
from phaseless.plots.summary import all_converged
from phaseless.solve import solve


@dataclass(frozen=True)
class Destinations:
    results: list[Path]
    report: Path | None
    force: bool
    unwrap: bool = False

    @staticmethod
    def named_after(file: str) -> "Destinations":
        stem = Path(split_source(file)[0]).stem
        result, report = free_name(f"{stem}-result", ".npz"), free_name(f"{stem}-report", ".html")
        return Destinations([result], report, force=False)

    def check(self) -> None:
        for path in self.results:
            check_destination(path, WRITERS, self.force)
        if self.report:
            check_destination(self.report, [".html", ".htm"], self.force)


def run(
    settings: Settings,
    destinations: Destinations,
    hold_out: str | None,
    as_json: bool,
    title: str,
    client: Any,
) -> int:
    began = time.perf_counter()
    with warnings.catch_warnings(record=True, action="always", category=SamplingWarning) as caught:
        experiment = Experiment.of(settings)
        destinations.check()  # again, now that the inputs are known
        # The starts on a rocking curve hold pixels out by themselves.
        is_scored = destinations.report and not isinstance(experiment.A, RockingCurve)
        hold_out = hold_out or ("0.15" if is_scored else "none")
        plan = None if hold_out == "none" else HoldOut.of(experiment, hold_out)
        result = solve(experiment.A, experiment.y, client=client, **experiment.options)
    seconds = time.perf_counter() - began
    notes = [str(w.message) for w in caught or () if w.category is not ConvergenceWarning]

    saved = [
        save(result, path, destinations.force, destinations.unwrap) for path in destinations.results
    ]
    if out := experiment.options.get("out"):
        saved.append(Path(out).with_name(Path(result.x.filename).name))  # type: ignore[attr-defined]
    try:
        validation = plan.run(experiment) if plan else None
    except InputError as error:
        validation = None
        notes.append(f"There are no held-out scores: {error}")
    by = plan.by if plan else ""
    if destinations.report:
        from phaseless.plots.report import report_html

        page = report_html(result, title, flattened(settings), notes, validation, by == "frame")
        content = page.encode(errors="replace")
        saved.append(write_file(destinations.report, content, destinations.force))

    for note in dict.fromkeys(notes):
        print("warning:", *note.split(), file=sys.stderr)
    if as_json:
        more = {"seconds": seconds, "warnings": notes, "files": list(map(str, saved))}
        print(json.dumps(as_data(result, validation, by) | more, allow_nan=False))
    else:
        outcome = f"x {result.x.shape} is in {', '.join(map(str, saved))}"
        print_verdict(result, seconds, outcome, validation)
    return 0 if all_converged(result) else 1
