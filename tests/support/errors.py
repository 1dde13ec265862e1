from contextlib import contextmanager

import pytest

import splicepy


@contextmanager
def fails_with(sqlstate):
    with pytest.raises(splicepy.Error) as caught:
        yield caught
    assert caught.value.sqlstate == sqlstate, caught.value
