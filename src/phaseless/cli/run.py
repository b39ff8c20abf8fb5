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
from phaseless.io.destinations import check_destination, free_name, replacing
from phaseless.io.write import WRITERS, save
from phaseless.plots.summary import all_converged
from phaseless.solve import solve


@dataclass(frozen=True)
class Destinations:
    results: list[Path]
    report: Path | None
    force: bool

    @staticmethod
    def named_after(file: str) -> "Destinations":
        stem = Path(file).stem
        result, report = free_name(f"{stem}-result", ".npz"), free_name(f"{stem}-report", ".html")
        return Destinations([result], report, force=False)

    def check(self) -> None:
        for path in self.results:
            check_destination(path, WRITERS, self.force)
        if self.report:
            check_destination(self.report, [".html", ".htm"], self.force)

    def still_free(self, path: Path) -> Path:
        """A file that has appeared during the solve is not ours to replace."""
        return path if self.force else free_name(str(path.with_suffix("")), path.suffix)


def run(
    settings: Settings,
    destinations: Destinations,
    hold_out: str | None,
    as_json: bool,
    title: str,
    client: Any,
) -> int:
    hold_out = hold_out or ("0.15" if destinations.report else "none")
    began = time.perf_counter()
    with warnings.catch_warnings(record=True, action="always", category=SamplingWarning) as caught:
        experiment = Experiment.of(settings)
        plan = None if hold_out == "none" else HoldOut.of(experiment, hold_out)
        result = solve(experiment.A, experiment.y, client=client, **experiment.options)
    seconds = time.perf_counter() - began
    notes = [str(w.message) for w in caught or () if w.category is not ConvergenceWarning]

    saved = []
    for path in destinations.results:
        save(result, path := destinations.still_free(path))
        saved.append(path)
    if "out" in experiment.options:
        saved.append(Path(experiment.options["out"]))
    try:
        validation = plan.run(experiment) if plan else None
    except InputError as error:
        validation = None
        notes.append(f"There are no held-out scores: {error}")
    by = plan.by if plan else ""
    if destinations.report:
        from phaseless.plots.report import report_html

        page = report_html(result, title, flattened(settings), notes, validation, by == "frame")
        with replacing(path := destinations.still_free(destinations.report)) as file:
            file.write(page.encode(errors="replace"))
        saved.append(path)

    for note in dict.fromkeys(notes):
        print("warning:", *note.split(), file=sys.stderr)
    if as_json:
        more = {"seconds": seconds, "warnings": notes, "files": list(map(str, saved))}
        print(json.dumps(as_data(result, validation, by) | more, allow_nan=False))
    else:
        outcome = f"x {result.x.shape} is in {', '.join(map(str, saved))}"
        print_verdict(result, seconds, outcome, validation)
    return 0 if all_converged(result) else 1
