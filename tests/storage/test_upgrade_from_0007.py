"""A clinic that commit 921dbd1 wrote. All its eyes but `quiet` and `waiting` were reviewed."""

import pytest
import time_machine

from app.services.operations import jobs
from tests.storage import released
from tests.storage.test_backups import holds

CHANGED = "up_to_date", "outlook"
"""Each history waits to be computed again, and a risk now looks at most ten years ahead."""


@pytest.fixture(params=released.WAYS)
def upgraded(request, new_database, tmp_path):
    opened = released.clinic("7", request.param, new_database(), tmp_path)
    with time_machine.travel("2026-10-01"), opened as clinic:
        yield clinic


def listed(clinic):
    entries = clinic.get("/v1/worklist").json()["items"]
    return [(e["patient_id"][4:], e["priority"], e["concerns"][0]) for e in entries]


def test_every_answer_stands_and_only_what_is_newly_urgent_or_found_reopens(upgraded):
    for path, then in released.answers("7")["answers"].items():
        now = upgraded.request("GET", f"/v1/{path}").json()
        assert holds(now, {k: then[k] for k in then if k not in CHANGED}), path
    assert [name for name, *_ in listed(upgraded)] == ["waiting"]
    for path in ("/ui", "/ui/service", "/ui/patients/SIM-emergency"):
        assert "<h1" in upgraded.page(path)
    assert 'class="finding fine"' not in upgraded.page("/ui/patients/SIM-swollen")

    jobs.refresh_after_upgrade(upgraded.context)
    upgraded.work()
    assert listed(upgraded)[:5] == [
        ("emergency", "urgent", "very_high_pressure"),
        ("soft", "urgent", "low_pressure"),
        *[("stroke", "urgent", "neurological_pattern")] * 2,
        ("swollen", "urgent", "thickening"),
    ]
    assert {name: concern for name, _, concern in listed(upgraded)[5:]} == {
        **dict.fromkeys(("cirrus", "corrected", "waiting"), "outside_normal_limits"),
        "missed": "overdue",
    }
    assert len(upgraded.events("eye.urgent")) == 5
    (known,) = upgraded.get("/v1/worklist", state="reviewed", search="known").json()["items"]
    plan = known["note"], known["target_iop_mmhg"], known["next_due"], known["next_due_suggested"]
    assert plan == ("Unchanged.", 15, "2027-06-01", False)
