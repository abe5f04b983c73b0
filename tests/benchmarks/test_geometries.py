import math

import pytest

from benchmarks.geometries import EPISODIC, GEOMETRIES, STARTING_LOGITS, paired, starting_scale


@pytest.mark.parametrize(
    ("option", "settings", "gap"),
    [
        ("euclidean", {}, 16),
        ("euclidean", {"squared": False}, 4 * (math.sqrt(2) - 1)),
        ("sphere", {"k": 0.25}, 2 * math.pi / 6),
        ("lorentz", {"k": -1e-8}, 4 * (math.sqrt(2) - 1)),
    ],
)
def test_the_starting_scale_makes_one_turn_cost_the_same_logits(option, settings, gap):
    assert starting_scale(option, settings, dim=16) == pytest.approx(STARTING_LOGITS / gap, rel=1e-4)


def test_no_two_setups_are_the_same_run():
    setups = [*GEOMETRIES, *EPISODIC]
    assert len({tuple(setup.overrides(4)) for setup in setups}) == len(setups)


def test_a_paired_interval_leaves_out_what_the_seeds_share():
    assert paired([11, 22, 33], [10, 20, 30]) == "+2.0 ± 2.5"  # Student's 4.303, over √3
