import itertools
import threading

import pytest

from opship.core.processes.threads import map_in_threads


def test_results_keep_their_order_when_a_later_item_is_done_first():
    second_is_done = threading.Event()

    def work(number):
        assert number or second_is_done.wait(30)
        second_is_done.set()
        return -number

    assert list(map_in_threads(work, range(20), 2)) == [-number for number in range(20)]


def test_few_items_are_taken_ahead_and_closing_ends_the_threads():
    items, before = itertools.count(), set(threading.enumerate())
    results = map_in_threads(str, items, 3)
    assert next(results) == "0"
    results.close()
    assert next(items) <= 6
    assert set(threading.enumerate()) <= before


def test_an_items_failure_comes_before_a_later_one_of_the_source():
    source_has_failed = threading.Event()

    def items():
        yield 0
        source_has_failed.set()
        raise OSError

    with pytest.raises(ZeroDivisionError):
        list(map_in_threads(lambda number: source_has_failed.wait(30) / number, items(), 2))
    with pytest.raises(OSError, match=r"^$"):
        list(map_in_threads(str, items(), 2))
