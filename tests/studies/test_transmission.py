import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from phaseless import InputError, TransmissionMatrix, load_result, relative_error, simulate, solve
from phaseless.diagnostics.conjugation import find_conjugations

INPUTS, FRAME = 20, (14, 18)
PATTERNS = simulate.matrix(8 * INPUTS, INPUTS, "binary", rng=0)
PHASES = simulate.matrix(8 * INPUTS, INPUTS, "phase", rng=1)


def fibre(blur, inputs=INPUTS):
    """At a blur of 0.85 pixels, a speckle grain is two pixels wide."""
    rows = gaussian_filter(simulate.signal((*FRAME, inputs), rng=2), (blur, blur, 0))
    return 20 * rows / rows.std()


def camera(true, patterns):
    return np.random.default_rng(3).poisson(abs(np.inner(patterns, true)) ** 2)


def plain_share(found, true):
    return np.mean(relative_error(found, true, axis=-1) < 0.2)


@pytest.fixture(scope="module")
def resolved():
    return solve(PATTERNS, camera(fibre(0.85), PATTERNS))


def test_resolved_speckle_shares_one_conjugation(resolved, tmp_path):
    rows = np.moveaxis(resolved.x, 0, -1)
    assert max(plain_share(found, fibre(0.85)) for found in (rows, rows.conj())) > 0.98
    assert "now share one conjugation" in resolved.message
    resolved.save(tmp_path / "fibre.npz")
    matrix = TransmissionMatrix.of(load_result(tmp_path / "fibre.npz"))
    assert np.array_equal(matrix.matrix, rows) and np.mean(matrix.groups == 0) > 0.9


@settings(max_examples=10)
@given(st.integers(-30, 30), st.integers(0, 99), st.booleans())
def test_conjugations_in_any_units_phases_and_order_of_axes(power, seed, transposed):
    rng, true = np.random.default_rng(seed), fibre(0.8) * 10.0**power
    true = (true.swapaxes(0, 1) if transposed else true).reshape(-1, INPUTS)
    wrong = rng.random(len(true)) < 0.5
    rows = np.where(wrong[:, None], true.conj(), true) * np.exp(7j * rng.random((len(true), 1)))
    flipped = find_conjugations(rows, np.ones(len(rows), bool)).flipped
    assert len(set(flipped == wrong)) == 1


def test_parts_that_darkness_separates_are_groups_of_their_own():
    lit = np.ones(FRAME, bool)
    lit[5:8] = False
    groups = find_conjugations(fibre(1).reshape(-1, INPUTS), lit.ravel()).groups.reshape(FRAME)
    assert (groups[8:] == 0).all() and (groups[:5] == 1).all()


def test_unresolved_speckle_is_said_to_be_so_and_phase_patterns_settle_it():
    true = fibre(0)
    result = solve(PATTERNS, camera(true, PATTERNS))
    matrix = TransmissionMatrix.of(result)
    assert "too little" in result.message and 0.3 < plain_share(matrix.matrix, true) < 0.7
    with pytest.raises(InputError, match="with_phases"):
        matrix.image(camera(true, PHASES[-1]))
    scene = PATTERNS[0] * 0.5 + 0.2
    assert matrix.image(camera(true, scene), domain="real").error(scene) < 0.05
    matrix = matrix.with_phases(PHASES[:8], camera(true, PHASES[:8]))
    assert plain_share(matrix.matrix, true) > 0.99
    found = matrix.image(camera(true, PHASES[-1]), (4, 5))
    assert found.converged and found.error(PHASES[-1].reshape(4, 5)) < 0.05


def test_a_focus_is_as_bright_as_any(resolved):
    true, matrix = fibre(0.85), TransmissionMatrix.of(resolved)
    turns = np.exp(2j * np.pi * np.arange(100) / 100)[:, None]
    brightest = abs(((turns * true[3, 4]).real > 0) @ true[3, 4]).max()
    assert abs(true[3, 4] @ matrix.focus((3, 4))) > 0.99 * brightest
    matrix = matrix.with_phases(PHASES[0], camera(true, PHASES[0]))
    assert abs(true[3, 4] @ matrix.focus((3, 4), "phase")) > 0.99 * abs(true[3, 4]).sum()
    two = np.zeros(FRAME, bool)
    two[3, 4] = two[10, 12] = True
    frame = camera(true, matrix.focus(two, "phase"))
    assert frame[two].min() > 4 * frame.mean()


def test_light_that_no_pattern_changes():
    true = fibre(0, INPUTS + 1)[:8, :12] * np.r_[np.ones(INPUTS), 3]
    frames = camera(true, np.c_[PHASES, np.ones(len(PHASES))])
    matrix = TransmissionMatrix.of(solve(PHASES[8:], frames[8:]))
    assert (matrix.groups == -1).all()
    assert relative_error(matrix.predict(PHASES[:8]), frames[:8]) < 0.03
    assert matrix.image(frames[0]).error(np.r_[PHASES[0], 1]) < 0.05
    assert abs(true[2, 2] @ np.r_[matrix.focus((2, 2), "phase"), 1]) > 0.99 * abs(true[2, 2]).sum()


@pytest.mark.parametrize(
    ("use", "cause"),
    [
        (
            lambda m: m.of(solve(PHASES, abs(PHASES[:, 0] + 1) ** 2, max_iter=0)),
            "one frame for each",
        ),
        (lambda m: m.of(m.matrix), "needs the result"),
        (lambda m: m.predict(np.ones(3)), "20 inputs"),
        (lambda m: m.focus((99, 0)), "does not index"),
        (lambda m: m.focus(np.zeros(FRAME, bool)), "no pixel"),
        (lambda m: m.focus((0, 0), "phases"), "Did you mean"),
        (lambda m: m.focus((0, 0), "phase"), "with_phases"),
        (lambda m: m.with_phases(1j * PATTERNS[0], np.ones(FRAME)), "are real"),
        (lambda m: m.with_phases(PHASES[:2], np.ones(FRAME)), "frames has shape"),
        (lambda m: m.image(np.ones(5)), "frame has shape"),
        (lambda m: m.image(np.ones(FRAME), (3, 3)), "shape is"),
    ],
)
@pytest.mark.filterwarnings("ignore::phaseless.ConvergenceWarning")
def test_bad_input(resolved, use, cause):
    with pytest.raises(InputError, match=cause):
        use(TransmissionMatrix.of(resolved))
