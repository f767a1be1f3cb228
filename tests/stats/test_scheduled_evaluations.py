import random

from goldspan_stats.scheduled_evaluations import ALPHA, recovered, worse_rounds


def rounds(count, cases, failing=()):
    return [{case: case not in failing for case in range(cases)}] * count


def test_an_unchanged_flaky_agent_rarely_raises_an_alarm():
    chance = random.Random(1)
    odds = [chance.choice([1, 1, 0.9, 0.5, 0]) for _ in range(20)]
    trials = [
        [{case: chance.random() < odd for case, odd in enumerate(odds)} for _ in range(12)]
        for _ in range(1000)
    ]

    assert sum(map(bool, map(worse_rounds, trials))) <= 2 * ALPHA * len(trials)


def test_a_long_history_shows_a_small_drop_at_once_and_a_short_one_needs_rounds():
    assert worse_rounds(rounds(24, 50) + rounds(1, 50, failing={1, 2, 3})) == 1
    assert worse_rounds(rounds(4, 3) + rounds(1, 3, failing={1, 2})) == 0
    assert worse_rounds(rounds(4, 3) + rounds(4, 3, failing={1, 2})) == 4


def test_new_cases_and_improvements_are_no_regression():
    assert worse_rounds(rounds(24, 10) + rounds(1, 40, failing=range(10, 40))) == 0
    assert worse_rounds(rounds(24, 20, failing=range(20)) + rounds(1, 20)) == 0


def test_recovery_is_being_as_good_as_a_healthy_round():
    healthy = rounds(1, 5) + rounds(1, 5, failing={0})
    worse = rounds(2, 5, failing={2, 3, 4})

    assert recovered(healthy, worse, rounds(1, 5, failing={3})[0])
    assert not recovered(healthy, worse, rounds(1, 5, failing={3, 4})[0])


def test_a_case_that_stays_broken_among_flaky_ones_is_no_recovery():
    chance = random.Random(2)

    def flaky(count, steady_passes):
        flips = ({case: chance.random() < 0.7 for case in range(8)} for _ in range(count))
        return [each | {"steady": steady_passes} for each in flips]

    def share_recovered(mended):
        trials = ((flaky(48, True), flaky(8, False), *flaky(1, mended)) for _ in range(200))
        return sum(recovered(*trial) for trial in trials) / 200

    assert share_recovered(mended=False) == 0
    assert share_recovered(mended=True) > 0.9
