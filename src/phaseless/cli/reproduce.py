"""`phaseless reproduce`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from phaseless.cli.solve import Force
from phaseless.errors import choose


def reproduce(
    names: Annotated[
        list[str] | None, Argument(help="Experiments, such as success or noise; by default all.")
    ] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="The folder to fill.")] = None,
    full: Annotated[bool, Option("--full", help="The paper's sizes, and more trials.")] = False,
    seed: Annotated[int, Option(min=0, help="Another draw of all the problems.")] = 0,
    force: Force = False,
) -> int:
    """Repeat the experiments of Chen and Candès (2017), with the paper's values beside ours."""
    import numpy as np

    from phaseless.io.destinations import check_destination, free_name, make_folder, write_file
    from phaseless.io.write import save_figure
    from phaseless.plots.charts import draw
    from phaseless.plots.images import panels
    from phaseless.studies.paper import EXPERIMENTS, FULL, QUICK
    from phaseless.studies.tables import markdown_table

    chosen = {name: choose("experiment", name, EXPERIMENTS) for name in names or EXPERIMENTS}
    folder, scale = output or free_name("reproduction", ""), FULL if full else QUICK
    make_folder(folder)
    for path in (folder / "README.md", *(folder / f"{name}.png" for name in chosen)):
        check_destination(path, [path.suffix], force)

    sizes = f"n = {scale.n} unless stated, with {scale.matrices * scale.signals} trials a point."
    page = f"# Chen and Candès (2017), reproduced\n\n{sizes}\n"
    readme = None
    print(sizes, end="\n\n")
    for name, experiment in chosen.items():
        print(f"{experiment.__doc__}\n", flush=True)
        found = experiment(scale, np.random.default_rng([seed, *name.encode()]))
        table = markdown_table(("", "paper", "phaseless"), found.rows)
        print(table, end="\n\n", flush=True)
        figure = draw(found.charts) if found.charts else panels(found.pictures)
        picture = save_figure(figure, folder / f"{name}.png", force)
        page += f"\n## {experiment.__doc__}\n\n{table}\n\n![]({picture.name})\n"
        readme = write_file(readme or folder / "README.md", page.encode(), force or bool(readme))
    print(f"The figures are in {folder}.")
    return 0
