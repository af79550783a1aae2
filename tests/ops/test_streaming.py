import threading
from itertools import count

import pytest

from crispflow.ops.streaming import batches, prefetch, threaded_map


def failing_after(items):
    yield from items
    raise KeyError("the source")


def until_error(results):
    found = []
    with pytest.raises(KeyError):
        for result in results:
            found.append(result)
    return found


def test_results_come_in_order_and_before_the_error_that_follows_them():
    assert until_error(prefetch(failing_after(range(5)), 3)) == [0, 1, 2, 3, 4]
    assert until_error(threaded_map(abs, failing_after([-1, -2, -3, -4]), 3)) == [1, 2, 3, 4]
    assert until_error(batches(failing_after("aaabaa"), str, lambda _: 2)) == [["a", "a"], ["a"], ["b"], ["a", "a"]]
    assert until_error(batches(failing_after("ab"), str, lambda _: 9)) == [["a"], ["b"]]


def test_prefetch_runs_ahead_by_its_depth_and_no_further():
    drawn, is_ahead = [], threading.Event()

    def source():
        for number in count():
            drawn.append(number)
            if number == 3:
                is_ahead.set()
            yield number

    items = prefetch(source(), 3)
    assert next(items) == 0 and is_ahead.wait(30)
    items.close()
    assert drawn == [0, 1, 2, 3]


def test_calls_overlap_and_an_endless_source_is_drawn_on_demand():
    source, all_running = count(), threading.Barrier(3, timeout=30)

    def meet(number):
        if number < 3:
            all_running.wait()
        return number

    assert next(threaded_map(meet, source, 3)) == 0 and next(source) == 4


def test_one_thread_starts_nothing_after_a_failure():
    called = []

    def look_up(key):
        called.append(key)
        return {"a": 1, "c": 3}[key]

    assert until_error(threaded_map(look_up, "abc", 1)) == [1] and called == ["a", "b"]
