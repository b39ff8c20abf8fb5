"""The examples in the docs run, and their assertions hold."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    page.name: code
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if (code := "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples(page):
    assert "assert " in EXAMPLES[page]
    exec(compile(EXAMPLES[page], page, "exec"), {"__name__": __name__})
