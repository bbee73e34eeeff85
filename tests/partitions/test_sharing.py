"""Calls that run side by side share their passes."""

import pytest

from simstat.partitions.passes import Sharing


@pytest.fixture
def batches():
    return []


@pytest.fixture
def sharing(batches):
    def run(batch):
        batches.append(sorted(batch))
        return [(10 * asked,) for asked in batch]

    return Sharing(run)


def test_the_longest_chain_sets_the_number_of_passes(sharing, batches):
    def chain(*asked):
        return lambda: [sharing.total(each)[0] for each in asked]

    def nested():
        return [*sharing.together(chain(4), chain(5)), chain(6)()]

    assert sharing.together(chain(1, 2, 3), nested) == [[10, 20, 30], [[40], [50], [60]]]
    assert batches == [[1, 4, 5], [2, 6], [3]]


def test_one_calls_error_is_raised_once_the_others_end(sharing, batches):
    with pytest.raises(ZeroDivisionError):
        sharing.together(
            lambda: sharing.total(1)[0] / 0, lambda: sharing.total(sharing.total(2)[0])
        )
    assert batches == [[1, 2], [20]]
