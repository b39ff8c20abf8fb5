import os
import re
import shutil
import subprocess
from base64 import b64decode
from html.parser import HTMLParser
from io import BytesIO

import h5py
import numpy as np
import pytest
from matplotlib.text import Text
from PIL import Image

import phaseless
from phaseless import simulate
from phaseless.cli import main
from phaseless.operators import CodedDiffraction, Multiplane
from phaseless.plots.result import plot_result, png

NAME = "$\\frac{ <img src=x onerror=document.title=1> &amp; ${body}"
pytestmark = pytest.mark.filterwarnings("ignore::phaseless.ConvergenceWarning")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    A = CodedDiffraction.random((16, 16), 14, rng=0)
    y = simulate.measure(A, 30 * simulate.signal((16, 16), rng=0), gain=1, rng=0)
    with h5py.File(folder / "lab.h5", "w") as file:
        file["masks"], file[NAME] = A.masks, y
    files = [f"{folder / 'lab.h5'}:{name}" for name in ("masks", NAME)]
    flags = ["--kind", "coded-diffraction", "--report", str(folder / "report.html")]
    assert main(["solve", *files, *flags]) == 0
    return folder / "report.html"


def test_the_report_stands_alone_and_names_stay_text(report):
    page = Page(report.read_text("utf-8"))
    assert (
        NAME in page.text and "Converged (FITTED)" in page.text and "without 2 frames" in page.text
    )
    links = [
        value for _, keys in page.tags for key, value in keys.items() if key in ("src", "href")
    ]
    assert len(links) == 3 and "script" not in dict(page.tags)
    for link in links:
        content = b64decode(link.removeprefix("data:image/png;base64,"), validate=True)
        assert np.asarray(Image.open(BytesIO(content))).std() > 10


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not on the PATH")
def test_a_browser_shows_it(report, tmp_path):
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    command = ["chromium", "--headless", "--no-first-run", *(f"--disable-{part}" for part in quiet)]
    command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command += [f"--user-data-dir={tmp_path}", f"--screenshot={tmp_path / 'page.png'}"]
    command += ["--window-size=1100,900", "--dump-dom", report.as_uri()]
    shown = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120).stdout
    assert NAME in Page(shown).text and len(re.findall("<img ", shown)) == 3
    assert np.asarray(Image.open(tmp_path / "page.png").convert("L"))[500:].std() > 30


def labels(figure):
    assert len(png(figure)) > 10_000
    return {text.get_text() for text in figure.findobj(Text)}


@pytest.mark.parametrize(
    ("A", "shape", "expected"),
    [
        (simulate.matrix(80, 10, rng=0), (10,), "Phase (rad)"),
        (simulate.matrix(80, 10, rng=0), (10, 2, 3), "system"),
        (CodedDiffraction.random((8, 12), 6, rng=0), (2, 8, 12), "2 px"),
        (CodedDiffraction.random((3, 8, 8), 6, rng=0), (3, 8, 8), "Amplitude"),
    ],
)
def test_any_result_can_be_drawn(A, shape, expected):
    result = phaseless.solve(A, simulate.measure(A, simulate.signal(shape, rng=1)))
    assert {expected, "Convergence", "Predicted against measured"} <= labels(plot_result(result))
    assert result.message in Page(result._repr_html_()).text


def test_darkness_can_be_drawn():
    result = phaseless.solve(simulate.matrix(80, 10, "real", rng=0), np.zeros((80, 3)))
    assert "No signal" in labels(plot_result(result))


def test_the_scale_bar_is_true_and_claims_no_unit_that_it_was_not_told():
    A = Multiplane((32, 48), [0, 1e-5, 3e-5], wavelength=5e-7, pixel_size=2e-6)
    result = phaseless.solve(A, abs(A @ np.ones(A.input_shape)) ** 2, max_iter=2)
    assert "2e-05 length units" in labels(plot_result(result))
    figure = plot_result(result, unit="m")
    assert "20 µm" in labels(figure)
    (bar,) = figure.axes[0].artists[0].size_bar.get_children()
    assert bar.get_width() == pytest.approx(10)
