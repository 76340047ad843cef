import subprocess
import sys

import pytest

from tests import faults
from tests.conftest import require


@pytest.mark.parametrize("mode", faults.KILLS)
def test_nothing_accepted_is_lost_and_all_recovers_unattended(mode):
    for name in ("prlimit", "initdb", "redis-server"):
        require(name)
    outcome = faults.run(mode, exams=70, kills=len(faults.KILLS[mode]), hurried=True)
    assert outcome["deliveries"] >= outcome["events"] >= 70 + 2 + 7


FORKED = """
import os, select, socket
from workers.celery_worker import release_inherited_sockets

(own, broker), poll, (heard, tell) = socket.socketpair(), select.epoll(), os.pipe()
poll.register(own, select.EPOLLIN)
if (child := os.fork()) == 0:
    {release}
    os.write(tell, b"ready")
    select.select([], [], [], 30)
    os._exit(0)
os.read(heard, 5)
broker.shutdown(socket.SHUT_RDWR)
own.close()
print(len(poll.poll(0)))
os.kill(child, 9)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="epoll is Linux's")
@pytest.mark.parametrize(("release", "events"), [("release_inherited_sockets()", 0), ("pass", 1)])
def test_a_workers_child_keeps_no_dead_connection_firing_in_its_parent(release, events):
    script = FORKED.format(release=release)
    assert int(subprocess.check_output([sys.executable, "-c", script])) == events
