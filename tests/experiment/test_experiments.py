"""Experiment files and their templates."""

import json
import re
from contextlib import suppress
from pathlib import Path

import lab
import numpy as np
import pytest
import scipy.io
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from phaseless import InputError, relative_error, simulate
from phaseless.cli import main
from phaseless.experiment import settings as files
from phaseless.experiment.assembly import Experiment
from phaseless.experiment.instruments import KINDS
from phaseless.operators import CodedDiffraction

FRAMES = np.random.default_rng(0).integers(100, 200, size=(3, 8, 10), dtype=np.uint16)
STACK = {
    "instrument": {
        "kind": "multiplane",
        "wavelength": "500 nm",
        "pixel_size": "2 um",
        "distances": ["-10 um", 0, "0.02 mm"],
    },
    "data": {"y": "y.npy"},
}


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("y.npy", FRAMES)


def stack(**changes):
    return Experiment.of(files.merged(STACK, changes))


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "bragg"])  # see test_bragg.py
def test_a_template_runs_at_once_and_finds_its_truth(kind, capsys):
    assert main(["init", kind]) == 0
    capsys.readouterr()
    assert main(["solve", f"{kind}/experiment.toml", "--json", "-o", "out.npz"]) == 0
    assert json.loads(capsys.readouterr().out)["warnings"] == []
    found, truth = np.load("out.npz"), np.load(f"{kind}/truth.npy")
    seen = found["seen"]
    x, truth = (
        abs(found["x"][seen]),
        abs(truth[seen]),
    )  # an unknown probe leaves scale and ramp open
    assert relative_error(x / np.median(x[truth > 0]), truth / np.median(truth[truth > 0])) < 0.2


@pytest.mark.filterwarnings("ignore::phaseless.SamplingWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_every_commented_key_is_a_real_one(kind):
    assert main(["init", kind, "-o", "run"]) == 0
    path = Path("run/experiment.toml")
    text = path.read_text("utf-8")
    for line in re.findall(r"^# (\w+ = [^.].*)", text, re.M):
        path.write_text(text.replace(f"# {line}", line), "utf-8")
        try:
            Experiment.of(files.read(path))
        except InputError as error:
            assert "Unknown" not in str(error) and "TOML" not in str(error)


def test_init_replaces_nothing(capsys):
    assert main(["init", "matrix"]) == main(["init", "matrix"]) == 0
    assert Path("matrix-2/experiment.toml").exists()
    assert main(["init", "matrix", "-o", "matrix"]) == 2
    assert "--force" in capsys.readouterr().err


def test_an_experiment_alone_gets_a_result_and_a_report():
    assert main(["init", "matrix"]) == main(["solve", "matrix/experiment.toml"]) == 0
    assert np.load("experiment-result.npz")["x"].shape == (40, 6)
    assert "Converged" in Path("experiment-report.html").read_text("utf-8")


def test_flags_take_the_place_of_keys(capsys):
    assert main(["init", "matrix"]) == 0
    line = "solve matrix/experiment.toml --json --set solve.method.name=twf --max-iter 3"
    assert main([*line.split(), "--set", "solve.method.line_search=true"]) == 1
    assert json.loads(capsys.readouterr().out.splitlines()[-1])["iterations"] == [3] * 6


@pytest.mark.parametrize(
    "distances",
    [
        {"values": [-10, 0, 20], "unit": "µm"},
        {"values": [-2, 0, 4], "unit": "5 um"},
        {"file": "bare.csv", "unit": "um"},
        {"file": "wide.csv", "columns": 1, "unit": "um"},
        "named.csv",
        "wide.csv:z [um]",
        "lab.mat",
        "lab.h5",
    ],
)
def test_ways_to_give_lengths(distances):
    Path("bare.csv").write_text("-10\n0\n20\n")
    Path("named.csv").write_text("z (mm)\n-0,01\n0\n0,02\n")
    Path("wide.csv").write_text("t,z [um]\n5,-10\n7,0\n8,20\n")
    scipy.io.savemat("lab.mat", {"z_nm": [-1e4, 0, 2e4], "na": 0.5})
    with lab.h5py.File("lab.h5", "w") as file:
        file.create_dataset("z", data=[-10, 0, 20]).attrs["units"] = "um"
    experiment = stack(instrument={"distances": distances, "na": "lab.mat"})
    assert_allclose(experiment.A.distances, [-1e-5, 0, 2e-5])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"instrument": {"wavelength": 532}}, "one of the units"),
        ({"instrument": {"pixel_size": "2.5 inches"}}, "one of the units"),
        ({"instrument": {"distances": "y.npy"}}, "unit of distances is not known"),
        ({"instrument": {"distances": ["1 um", "2 um"]}}, "number of frames"),
        ({"instrument": {"wavelenght": "1 um"}}, "Did you mean 'wavelength'"),
        ({"instrument": {"kind": "fourier-ptychography"}}, "key of .instrument. 'distances'"),
        ({"instrument": {"na": "high"}}, "must be a number"),
        ({"data": {"normalize": "no"}}, "true or false"),
        ({"data": {"crop": 9}}, "does not lie within"),
        ({"data": {"frames": "5:9"}}, "none of the 3 frames"),
        ({"solve": {"noise": {"gian": 2}}}, "Did you mean 'gain'"),
        ({"wavelength": "1 um"}, "under a heading"),
    ],
)
def test_a_mistake_is_named(changes, cause):
    with pytest.raises(InputError, match=cause):
        stack(**changes)


def test_frames_and_binning_reach_the_instrument():
    experiment = stack(data={"frames": [0, 2], "bin": 2})
    assert experiment.y.shape == experiment.A.output_shape == (2, 4, 5)
    assert_allclose([*experiment.A.distances, experiment.A.pixel_size], [-1e-5, 2e-5, 4e-6])


def test_matlab_stacks_have_their_frames_last():
    scipy.io.savemat("y.mat", {"frames": np.moveaxis(FRAMES, 0, -1), "dark": FRAMES[0]})
    assert_array_equal(stack(data={"y": "y.mat"}).y, FRAMES)
    masks = CodedDiffraction.random((8, 10), 3, rng=0).masks
    scipy.io.savemat("masks.mat", {"masks": np.moveaxis(masks, 0, -1)})
    coded = {
        "instrument": {"kind": "coded-diffraction", "masks": "masks.mat"},
        "data": {"y": "y.mat"},
    }
    with pytest.raises(InputError, match="frames first or last"):
        Experiment.of(coded)
    experiment = Experiment.of(files.merged(coded, {"data": {"frame_axis": -1}}))
    assert_array_equal(experiment.A.masks, masks)
    assert_array_equal(experiment.y, FRAMES)


def test_priors_and_modes_are_reached():
    np.save("A.npy", A := simulate.matrix(120, 200, "real", rng=0))
    np.save("y.npy", (A @ (x := np.arange(200) % 60 == 7)) ** 2)
    line = "solve A.npy y.npy --prior sparse --set prior.sparse.k=4 -o sparse.npy"
    assert main(line.split()) == 0 and relative_error(np.load("sparse.npy"), x) < 1e-5
    np.save("A.npy", A := simulate.matrix(300, 20, rng=0))
    np.save("y.npy", np.sum(abs(A @ (x := simulate.signal((20, 2), rng=1))) ** 2, axis=1))
    assert (
        main(
            ["solve", "A.npy", "y.npy", "--rank", "2", "-o", "modes.npy", "--report", "modes.html"]
        )
        == 0
    )
    modes = np.load("modes.npy")
    assert relative_error(modes @ modes.conj().T, x @ x.conj().T) < 1e-5


def test_a_stack_of_matrices_is_told_from_a_stack_of_patterns():
    np.save("A.npy", A := simulate.signal((5, 60, 8), rng=0))
    x = simulate.signal((8, 5), rng=1)
    np.save("y.npy", abs(np.einsum("kmn,nk->mk", A, x)) ** 2)
    assert main(["solve", "A.npy", "y.npy", "-o", "x.npy", "--report", "r.html"]) == 0
    assert relative_error(np.load("x.npy"), x, axis=0).max() < 1e-8


def test_flags_that_were_saved_like_y_are_turned_with_it():
    scipy.io.savemat("y.mat", {"y": (y := np.moveaxis(FRAMES, 0, -1)), "good": y > 150})
    assert_array_equal(
        stack(data={"y": "y.mat", "mask": "y.mat:good"}).options["mask"], FRAMES > 150
    )


_WORDS = st.sampled_from(["auto", "y.npy", "y.npy:a", "2 um", "-1e400 m", "1:", "", ".", "twf"])
_KEYS = st.sampled_from(["file", "unit", "values", "columns", "from", "to", "count", "name"])
_VALUES = st.recursive(
    _WORDS | st.integers(-2, 9) | st.floats() | st.booleans() | st.dates(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_KEYS, inner, max_size=3),
    max_leaves=4,
)
_PLACES = [
    *(f"instrument.{key}" for key in ["kind", "distances", "wavelength", "pixel_size", "na"]),
    *(
        f"data.{key}"
        for key in [
            "y",
            "scale",
            "mask",
            "bad_pixels",
            "frames",
            "center",
            "crop",
            "dark",
            "flat",
            "bin",
        ]
    ),
    *(f"solve.{key}" for key in ["method", "init", "noise", "background", "refine", "seed"]),
    *("data.frame_axis", "prior.sparse", "prior.support"),
]


@pytest.mark.filterwarnings("ignore::phaseless.SamplingWarning")
@settings(max_examples=600, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(_PLACES), _VALUES)
def test_any_value_is_used_or_refused(place, value):
    section, key = place.split(".")
    with suppress(InputError):
        experiment = stack(**{section: {key: value}})
        assert experiment.y.shape[-3:] == experiment.A.output_shape


@given(st.integers() | st.floats(allow_nan=False) | st.booleans() | st.lists(st.integers()))
def test_an_assignment_keeps_its_type(value):
    text = json.dumps(value).replace("Infinity", "inf")
    assert files.assignment(f"a.b={text}") == {"a": {"b": value}}
    assert files.assignment(f"a.b={text} um") == {"a": {"b": f"{text} um"}}


@pytest.mark.parametrize(
    ("stated", "picometres"),
    [
        ({"voltage": "200 kV"}, 2.50793),
        ({"voltage": {"values": 300, "unit": "keV"}}, 1.96875),
        ({"wavelength": "80 keV electrons"}, 4.17572),
        ({"wavelength": "200 keV photons"}, 6.19921),
        ({"wavelength": {"values": 8, "unit": "keV"}}, 154.980),
        ({"wavelength": "0.5 Micrometers"}, 5e5),
    ],
)
def test_photons_and_electrons(stated, picometres):
    def scan(**beam):
        optics = {"camera_pixel": "1 pm", "camera_distance": "10 pm", "positions": np.zeros((3, 2))}
        instrument = {"kind": "ptychography"} | optics | beam
        return Experiment.of({"instrument": instrument, "data": {"y": "y.npy"}}).A

    assert scan(**stated).pixel_size == pytest.approx(1e-12 * picometres, rel=1e-5)
    for energy in ("200 keV", "30000 eV", {"values": 60, "unit": "keV"}):
        with pytest.raises(InputError, match="photons or of electrons"):
            scan(wavelength=energy)
    with pytest.warns(UserWarning, match="taken for photons"):
        scan(wavelength="20 keV")
    with pytest.raises(InputError, match="both wavelength and voltage"):
        scan(wavelength="1 nm", voltage="1 kV")


def test_frames_chooses_among_more_frames_than_the_instrument_has():
    np.savez("lab.npz", frames=np.concatenate([0 * FRAMES[:2], FRAMES]), dark=FRAMES[0])
    experiment = stack(data={"y": "lab.npz", "frames": "2:"})
    assert_array_equal(experiment.y, FRAMES)
    assert_allclose(experiment.A.distances, [-1e-5, 0, 2e-5])
    with pytest.raises(InputError, match="choose 3 of them by frames"):
        stack(data={"y": "lab.npz:frames", "frames": "1:"})


def test_raw_frames_and_a_raw_dark():
    FRAMES.tofile("y.raw")
    np.full((8, 10), 7, "f4").tofile("dark.bin")
    dark = {"file": "dark.bin", "shape": [8, 10], "dtype": "float32"}
    data = {"y": "y.raw", "shape": [8, 10], "dtype": "uint16", "dark": dark}
    assert_array_equal(stack(data=data, solve={"saturation": "none"}).y, FRAMES - 7)
