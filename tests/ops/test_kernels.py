import pytest

from crispflow.ops.kernels import parallel_map


def test_nested_maps_keep_their_order_and_do_not_deadlock():
    assert parallel_map(lambda n: sum(parallel_map(abs, range(n))), range(9)) == [n * (n - 1) // 2 for n in range(9)]


def test_an_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda n: 1 / n, range(-3, 50))
