from itertools import count, islice

import pytest

from facefit.inference.parallel import ordered_map


def test_results_come_in_order_without_reading_all_the_items():
    assert list(islice(ordered_map(lambda n: n * n, count()), 200)) == [n * n for n in range(200)]


def test_an_error_gets_out():
    with pytest.raises(ZeroDivisionError):
        list(ordered_map(lambda n: 1 / n, count(-5)))
