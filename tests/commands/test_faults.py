import pytest

from tests import faults
from tests.conftest import require


@pytest.mark.parametrize("mode", faults.KILLS)
def test_nothing_accepted_is_lost_and_all_recovers_unattended(mode):
    for name in ("prlimit", "initdb", "redis-server"):
        require(name)
    outcome = faults.run(mode, exams=70, kills=len(faults.KILLS[mode]), hurried=True)
    assert outcome["deliveries"] >= outcome["events"] >= 70 + 2 + 7
