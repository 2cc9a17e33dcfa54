"""Which inputs `equals` tries, and how they reach NumPy. None of this needs a GPU."""

import numpy as np
import pytest

from sassprobe.backends.layouts import Lane, Layout, edge_values, read_layouts
from sassprobe.errors import InputError
from sassprobe.measure.inputs import RANDOM, SWEEP, domains_of, effort_on_cpu
from sassprobe.measure.inputs import SHORT as SHORT_VALUES
from sassprobe.measure.inputs import phases as phases_of
from sassprobe.rules.steps import Range

FLOAT, SHORT = Layout(4, (Lane("f", 4),)), Layout(2, (Lane("i", 2),))
DOUBLE = Layout(8, (Lane("f", 8),))
PADDED = Layout(8, (Lane("i", 1), Lane("f", 4, 4)))


def phases(arguments, ranges=()):
    return phases_of(domains_of(arguments, dict(ranges)))


def test_up_to_32_bits_every_input_is_tried():
    (phase,) = phases([SHORT, SHORT])
    assert (phase.inputs, phase.modes) == (2**32, ((SWEEP, 1), (SWEEP, 2**16)))


def test_ranges_of_up_to_2_to_the_32_values_are_swept_whole():
    (phase,) = phases([FLOAT, SHORT], {0: Range(1, 2), 1: Range(-1.5, 1)})
    assert (phase.inputs, phase.description) == (3 * (2**23 + 1), "all 25,165,827 inputs")
    assert len(phases([FLOAT, SHORT], {0: Range(1, 2)})) == 4
    with pytest.raises(InputError, match="no value in"):
        phases([SHORT], {0: Range(0.2, 0.8)})


@pytest.mark.parametrize("kind", ["f", "b", "i", "u"])
@pytest.mark.parametrize("span", [(-3, 2.5), (0, 1e9), (-1e9, 0), (-np.inf, np.inf), (1, 1)])
def test_a_range_holds_the_values_that_numpy_says(kind, span):
    lane, every = Lane(kind, 2), np.arange(2**16, dtype=np.uint16)
    with np.errstate(all="ignore"):
        values = lane.values(every).astype(np.float64)
    low, high = span
    if kind == "b":  # an end is rounded as a literal is
        low, high = lane.values(lane.to_bits(np.array(span, np.float64)))
    inside = (low <= values) & (values <= high) & ~(np.signbit(values) & (low == 0))
    ((domain,),) = domains_of([Layout(2, (lane,))], {0: Range(*span)})
    assert sorted(map(lane.unrank, domain.ranks)) == every[inside].tolist()
    assert set(domain.edges) <= set(every[inside].tolist())


def test_wider_inputs_get_edges_random_ones_and_a_sweep_of_each_small_argument():
    edges, random, short, sweep = phases([DOUBLE, FLOAT])
    assert edges.inputs == len(edge_values("f", 8)) * len(edge_values("f", 4))
    assert random.modes == ((RANDOM, 0), (RANDOM, 0))
    assert short.modes == ((SHORT_VALUES, 1), (RANDOM, 0))
    assert (sweep.inputs, sweep.modes) == (2**32, ((RANDOM, 0), (SWEEP, 1)))


@pytest.mark.parametrize(("kind", "size"), [("f", 2), ("b", 2), ("f", 4), ("f", 8)])
def test_float_edges(kind, size):
    bits = edge_values(kind, size)
    values = Lane(kind, size).values(np.array(bits, f"u{size}"))
    assert {0, 1, 1 << 8 * size - 1} <= set(bits)
    assert np.isnan(values).any()
    assert {np.inf, -np.inf, 0.5, -2.5, 127.5, -128.0} <= set(values.tolist())


def test_the_cpu_sweeps_what_its_limit_allows(monkeypatch):
    def is_swept(instructions, ranges):
        domains = domains_of([FLOAT], ranges)
        return phases_of(domains, effort_on_cpu(domains, instructions))[0].is_exhaustive

    some = {0: Range(1, 100)}
    assert [is_swept(30, some), is_swept(3000, some), is_swept(30, {})] == [True, False, False]
    monkeypatch.setenv("SASSPROBE_SWEEP_STEPS", "64G")
    assert is_swept(30, {})


def test_integer_edges():
    assert {0, 1, 127, 128, 2**31 - 1, 2**31, 2**32 - 1} <= set(edge_values("i", 4))


def test_a_struct_reaches_numpy_by_member_and_comes_back():
    raw = np.zeros(16, np.uint8)
    PADDED.from_numpy((np.array([-1, 2]), np.array([0.5, np.inf])), raw)
    assert PADDED.to_numpy(raw).tolist() == [(-1, 0.5), (2, np.inf)]
    assert PADDED.show(raw[:8]) == "{-1 (0xff), 0.5 (0x3f000000)}"
    with pytest.raises(InputError, match="must return 2 number"):
        PADDED.from_numpy(np.zeros(2), raw)


def test_members_are_found_by_their_marks():
    padded = [8, 2, ord("i"), 1, 1, ord("f"), 4, 4, 0x80, 0, 0, 0, *[0x81] * 4]
    single = [4, 1, ord("f"), 4, 4, *[0x80] * 4]
    assert read_layouts([1, *padded, *single]) == ([PADDED], FLOAT)
