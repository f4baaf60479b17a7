import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from pylorus.slides.strips import Strip, find_strips
from pylorus.synthetic.specimen import Ribbon

MM_PER_PIXEL = 0.04


def found_in(*shapes):
    tissue = shapely.union_all([s.tissue() if isinstance(s, Ribbon) else s for s in shapes])
    shapely.prepare(tissue)
    right, bottom = tissue.bounds[2:]
    y, x = np.mgrid[0 : bottom + 1 : MM_PER_PIXEL, 0 : right + 1 : MM_PER_PIXEL] + MM_PER_PIXEL / 2
    return find_strips(shapely.contains_xy(tissue, x, y), 1000 * MM_PER_PIXEL)


def lengths(found):
    return [strip.length for strip in found.strips]


@given(
    length=st.floats(10, 24),
    heading=st.floats(0, 360),
    turn=st.floats(-130, 130),
    wave=st.floats(-20, 20),
    thickness=st.floats(0.7, 2.2),
    crack=st.floats(0.12, 0.8),
    gap=st.sampled_from([0, 0.3, 1.2]),
)
def test_distances_along_any_strip_are_true(length, heading, turn, wave, thickness, crack, gap):
    if gap:  # The pieces of a stubbier strip may not show which way it ran: see docs/map.md.
        thickness = min(thickness, length / 10)
    breaks = ((crack * length, crack * length + gap),) if gap else ()
    ribbon = Ribbon(length, (13.5, 13.5), heading, turn, wave, thickness, breaks)
    (strip,) = found_in(ribbon).strips
    assert strip.length == pytest.approx(length, abs=0.5)
    along = np.array([0.03, 0.97]) * length
    misses = [
        np.hypot(*(way.points_at(along) - ribbon.points(along, 0)).T).max()
        for way in (strip, strip.reversed())
    ]
    assert min(misses) < 0.5


@pytest.mark.parametrize(("heading", "step"), [(5, (0, 4)), (185, (0, 4)), (95, (4, 0))])
def test_strips_are_read_downwards_or_rightwards(heading, step):
    ribbons = [Ribbon(8 + 2 * n, tuple(8 + n * np.array(step)), heading) for n in range(3)]
    found = found_in(*ribbons)
    assert lengths(found) == pytest.approx([8, 10, 12], abs=0.2)
    for strip in found.strips:
        start, end = strip.points_at(np.array([0, strip.length]))
        assert (end - start) @ step[::-1] > 0
    points = np.array([ribbons[2].middle, ribbons[0].middle, (0, 0)]) * 2000
    assert found.index_at(points, mpp=0.5).tolist() == [2, 0, -1]


@pytest.mark.parametrize(
    "other",
    [
        Ribbon(14, (10, 5.2), turn=70),  # back to back
        Ribbon(14, (10, 6.0), heading=-8),  # at one end
        Ribbon(14, (10, 6.1), turn=-35),  # at both ends, round a hole
    ],
)
def test_touching_strips_are_parted(other):
    first = Ribbon(16, (10, 4))
    assert first.tissue().intersects(other.tissue())
    found = found_in(first, other)
    assert lengths(found) == pytest.approx([16, 14], abs=0.5)
    assert all(piece.was_touching for piece in found.pieces)


def test_a_slanting_cleft_does_not_part_a_strip():
    cleft = shapely.Polygon([(7, 1.9), (8.5, 1.9), (10, 2.8)])
    assert lengths(found_in(shapely.box(1, 2, 19, 3.8) - cleft)) == pytest.approx([18], abs=0.3)


def test_a_curled_strip_is_followed_round():
    (strip,) = found_in(Ribbon(20, (8, 2), turn=300)).strips
    assert strip.length == pytest.approx(20, abs=0.5)
    assert strip.pieces[0].turn_degrees > 240


def test_debris_is_numbered_but_is_no_strip():
    crumbs = [shapely.Point(at).buffer(r) for at, r in [((3, 1.5), 0.9), ((15.5, 5), 0.25)]]
    found = found_in(Ribbon(12, (8, 5)), *crumbs, shapely.box(4, 8, 12, 8.15))
    assert lengths(found) == pytest.approx([12], abs=0.2)
    assert [piece.number for piece in found.pieces] == [1, 2, 3, 4]
    assert found.strips[0].pieces[0].number == 1


def test_a_gap_can_be_closed_and_distant_strips_stay_two():
    (strip,) = found_in(Ribbon(15, (9, 3), breaks=((4, 5), (9, 10.5)))).strips
    assert Strip.of(strip.pieces, close_gaps=True).length == pytest.approx(12.5, abs=0.3)
    assert len(found_in(Ribbon(20, (11, 3), breaks=((8, 12),))).strips) == 2


def test_no_tissue_gives_no_strips():
    assert find_strips(np.zeros((50, 50), bool), 32).strips == []
