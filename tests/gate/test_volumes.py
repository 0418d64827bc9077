"""The rules for a feed, on counts."""

from datetime import date, timedelta

import numpy as np
import pytest

from segmentgate.gate.nights.repeats import rows_repeated
from segmentgate.gate.nights.volumes import Volumes

MONDAY = date(2026, 3, 2)
WEEK = [1000] * 5 + [100] * 2


def short_nights(rows, first=MONDAY, accepted=()):
    """The numbers of the nights on which a table of so many rows falls short."""
    volumes, found = Volumes.unknown(1), []
    for number, count in enumerate(rows):
        tonight, day = np.array([[count, np.nan]]), first + timedelta(number)
        short, _ = volumes.compared(tonight, day, np.zeros(1, int), weekend=day.weekday() >= 5)
        found += [number] * int(short.any())
        volumes = volumes.after(tonight, day, short, held=np.zeros(1, bool), accepted=np.array([number in accepted]))
    return found


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([1000, 1000, 1000, 199], [3]),
        ([1000, 1000, 1000, 200], []),
        ([1000, 1000, 0], []),
        ([50, 50, 50, 9], [3]),
        ([49, 49, 49, 0], []),
        ([1000] * 9 + [250] + [1000] * 6 + [199], [16]),
        ([1000] * 19 + [199], [19]),
        ([1000] * 5 + [19, 19], [5, 6]),
        ([1000] * 3 + [100] * 30, list(range(3, 33))),
        (WEEK * 2 + [1000] * 5 + [9, 10], [19]),
    ],
)
def test_the_thresholds(rows, expected):
    assert short_nights(rows) == expected


@pytest.mark.parametrize("start", range(7))
@pytest.mark.parametrize("week", [WEEK, [1000] * 6 + [100]])
def test_quiet_weekends_are_no_loss_from_the_first(week, start):
    assert short_nights((week * 5)[start:], MONDAY + timedelta(start)) == []


def test_another_quiet_day_is_accepted_once():
    assert short_nights(([1000] * 4 + [100] + [1000] * 2) * 8, accepted=[4]) == [4]


def test_a_new_normal_is_watched_from_the_next_night():
    assert short_nights([5000] * 8 + [500, 50], accepted=[8]) == [8, 9]


def repeats(*nights):
    """Each night has the four cells of each segment."""
    counts = np.array(nights, float).reshape(len(nights), -1)
    cells = np.arange(counts.shape[1])
    return rows_repeated(counts, cells // 2, cells // 4).tolist()


def random_nights(nights, segments):
    return np.random.default_rng(0).poisson([9000, 900, 800, 9000], (nights, segments, 4))


def test_one_stale_segment_among_fresh_ones():
    tonight, *earlier = random_nights(9, 3)
    tonight[1] = earlier[4][1]
    assert repeats(tonight, *earlier) == [0, 0, 0, 0, tonight[1].sum(), 0, 0, 0]


def test_the_same_rows_under_another_model():
    earlier = random_nights(4, 3)
    tonight = earlier[0] + [-30, 30, 11, -11]
    assert repeats(tonight, *earlier) == [tonight.sum(), 0, 0, 0]


def test_a_sample_of_fixed_size_may_agree_by_chance():
    earlier = [[[500 - errors, errors, 4, 496]] * 2 for errors in (1, 2, 3, 4)]
    assert not any(repeats(earlier[0], *earlier))
    assert not any(repeats(earlier[0], earlier[0]))
