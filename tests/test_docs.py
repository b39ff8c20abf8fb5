"""The examples in the docs run, and their assertions hold."""

import re
import shlex
from pathlib import Path

import pytest

import phaseless
from phaseless.cli import main
from phaseless.experiment.instruments import KINDS

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r'^```(python|sh|toml title="(.*?)")\n(.*?)^```', re.DOTALL | re.MULTILINE)
EXAMPLES = {
    page.name: blocks
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if (blocks := BLOCK.findall(page.read_text("utf-8")))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples(page, tmp_path, monkeypatch):
    """The blocks of a page run in order, in one folder. A titled TOML block is saved there."""
    monkeypatch.chdir(tmp_path)
    names = {"__name__": __name__}
    scripts = [code for language, _, code in EXAMPLES[page] if language == "python"]
    assert not scripts or "assert " in "".join(scripts)
    for language, title, code in EXAMPLES[page]:
        if title:
            Path(title).write_text(code, "utf-8")
        elif language == "python":
            exec(compile(code, page, "exec"), names)
        else:
            for line in re.findall(r"^phaseless (.*)", code, re.MULTILINE):
                assert main(shlex.split(line, comments=True)) == 0, line


def test_the_reference_is_whole():
    api, kinds = (
        (ROOT / "docs" / page).read_text("utf-8") for page in ("api.md", "experiment-files.md")
    )
    documented = {*re.findall(r"^::: .*\.(\w+)$", api, re.MULTILINE), "Operator", "__version__"}
    assert set(phaseless.__all__) <= documented
    assert [kind for kind in KINDS if f"| `{kind}`" not in kinds] == []
