"""The ordered map on threads."""

import threading
from contextlib import closing

import pytest

from seqtool.parallel import Workers


@pytest.mark.parametrize("may_wait", [False, True])
@pytest.mark.parametrize("count", range(5))
def test_a_failure_comes_after_the_items_before_it(count, may_wait):
    def items():
        yield from range(count)
        raise KeyError

    found = []
    with closing(Workers(2, may_wait=may_wait)) as workers, pytest.raises(KeyError):
        found.extend(workers.map(str, items()))
    assert found == list(map(str, range(count)))


def test_only_a_single_item_stays_on_the_callers_thread():
    with closing(Workers(2, may_wait=True)) as workers:
        one, two = (set(workers.map(lambda _: threading.get_ident(), range(n))) for n in (1, 2))
    assert one == {threading.get_ident()} and not one & two
