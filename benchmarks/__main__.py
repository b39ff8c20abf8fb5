"""Print benchmark tables as Markdown."""

import argparse
import importlib
import platform
import warnings

import numpy as np
from threadpoolctl import threadpool_info

import phaseless

TABLES = ("speed", "measured", "paper", "noise", "verdict", "scarce", "methods", "instruments")
TABLES += (
    "specialists",
    "structure",
    "scale",
    "gpu",
    "files",
    "survey",
    "stages",
    "census",
    "scans",
    "microscopes",
    "dim_light",
    "fibre",
    "wavefronts",
    "audio",
    "crystals",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument(
    "tables", nargs="*", metavar="TABLE", help=f"of {TABLES}; the first three by default"
)
parser.add_argument("--only", default="", help="run only the rows whose name holds this text")
parser.add_argument("--no-peer", action="store_true", help="leave other packages out")
parser.add_argument("--device", default="cuda", help="for the table gpu")
options = parser.parse_args()
if unknown := set(options.tables) - set(TABLES):
    parser.error(f"no table {unknown.pop()!r}")

warnings.simplefilter("ignore", phaseless.ConvergenceWarning)
blas = threadpool_info()[0]
print(
    f"{platform.machine()}, {blas['num_threads']} threads, NumPy {np.__version__}, "
    f"{blas['internal_api']} ({blas.get('architecture')})"
)
for name in options.tables or TABLES[:3]:
    table = importlib.import_module(f"benchmarks.{name}")
    print(f"\n{table.__doc__}\n")
    print("| " + " | ".join(table.COLUMNS) + " |\n" + "|---" * len(table.COLUMNS) + "|")
    for label, row in table.rows(options):
        if options.only in label:
            print("| " + " | ".join([label, *row()]) + " |", flush=True)
