from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from phaseless import InputError
from phaseless.experiment.frames import Preparation, selection
from phaseless.experiment.units import quantity

RAW = np.random.default_rng(0).integers(100, 4000, size=(4, 9, 12), dtype=np.uint16)


def prepared(raw=RAW, **keys):
    return Preparation(**keys).apply(raw, "auto")


def test_counts_stay_counts_when_only_cut():
    y, options = prepared(center=[4, 7], crop=[4, 6], frames="1:3", bad_pixels=RAW[0] > 3000)
    assert_array_equal(y, RAW[1:3, 2:6, 4:10], strict=True)
    assert_array_equal(options["mask"][1], RAW[0, 2:6, 4:10] <= 3000)


def test_dark_and_flat(rng):
    response, dark = rng.uniform(0.5, 1.5, (9, 12)), rng.uniform(90, 110, (9, 12))
    response /= response.mean()
    y, _ = prepared(RAW * response + dark, dark=[dark - 1, dark + 1], flat=500 * response + dark)
    assert_allclose(y, RAW)


def test_a_dark_above_the_signal_does_not_wrap_around():
    y, _ = prepared(dark=np.full((9, 12), 200, np.uint16))
    assert_array_equal(y, RAW - 200.0)


def test_binning_adds_intensities():
    y, options = prepared(np.sqrt(RAW.astype(float)), scale="amplitude", bin=2)
    assert y.shape == (4, 4, 6) and "amplitudes" not in options
    assert y[1, 2, 3] == pytest.approx(RAW[1, 4:6, 6:8].sum())


def test_clipped_dead_and_unlit_pixels_do_not_pass_for_light():
    raw, flat = RAW.copy(), np.ones((9, 12))
    raw[:, 0, 0], raw[:, 2, 2], flat[4, 4] = 4095, 65535, 0
    with pytest.warns(UserWarning, match="8 clipped or dead values"):
        y, _ = prepared(raw, flat=flat, bin=2)
    assert_array_equal(np.isnan(y[0]), np.eye(4, 6, dtype=bool) & (np.arange(6) < 3))


@pytest.mark.parametrize("size", [None, 5, 6])
def test_the_brightest_spot_lands_on_zero_frequency(size):
    spot = 50 + 1000 * np.exp(-np.sum((np.indices((21, 30)).T - [8, 19]) ** 2, axis=-1).T / 3)
    y, _ = prepared(np.stack([spot, 2 * spot]), center="auto", crop=size)
    assert np.fft.ifftshift(y[0]).argmax() == 0 and y.shape[1:] == (size or 16,) * 2


@given(st.slices(20), st.integers(0, 19))
def test_a_selection_is_pythons(part, index):
    text = ":".join("" if n is None else str(n) for n in (part.start, part.stop, part.step))
    assert selection(f"{index}, {text}", 20, "frames").tolist() == sorted({index, *range(20)[part]})


@given(
    st.floats(-1e6, 1e6),
    st.sampled_from(
        [("nm", 1e-9), ("µm", 1e-6), ("μm", 1e-6), ("um", 1e-6), ("Å", 1e-10), ("m", 1)]
    ),
    st.sampled_from(["", " ", "\xa0"]),
)
def test_lengths(number, unit, gap):
    assert quantity(f"{number!r}{gap}{unit[0]}", "length", "z") == number * unit[1]


def test_other_quantities():
    assert quantity("12.39842 keV", "wavelength", "") == pytest.approx(1e-10, rel=1e-6, abs=0)
    assert quantity("10 GHz", "wavelength", "") == pytest.approx(0.0299792458)
    assert quantity("−22,5°", "angle", "") == pytest.approx(-np.pi / 8)
    for text in ("1,064 nm", "5 Mm", "5", "5 keV"):
        with pytest.raises(InputError):
            quantity(text, "length", "z")


@settings(max_examples=200)
@given(st.text("019.,:e-+ nmkV²", max_size=8))
def test_any_text_is_understood_or_refused(text):
    with suppress(InputError):
        assert np.isfinite(quantity(text, "wavelength", ""))
    with suppress(InputError):
        assert set(selection(text, 5, "")) <= set(range(5))
