import os
import sys
import time

import pytest

from app.services.runtime.processes import Child, ChildFailed


@pytest.mark.parametrize(
    ("task", "argument", "deadline_s", "cause"),
    [
        (time.sleep, 600, 0.2, "ran out of time"),
        (os._exit, 1, 60, "stopped"),
        (int, "private detail", 60, "internal error, which the server's log shows$"),
        pytest.param(
            bytearray, 3 * 2**30, 60, "ran out of memory",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's"),
        ),
    ],
)  # fmt: skip
def test_a_failed_task_is_named_and_the_next_one_runs(task, argument, deadline_s, cause):
    child = Child(os.getpid)
    try:
        with pytest.raises(ChildFailed, match=cause):
            child.call(task, argument, deadline_s=deadline_s)
        assert child.call(abs, -3, deadline_s=60) == 3
    finally:
        child.stop()
