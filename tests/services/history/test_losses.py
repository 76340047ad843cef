"""What clinicians and subscribers are told of a loss, and for how long."""

import gzip
from contextlib import closing

import numpy as np
import pytest
from fastapi.testclient import TestClient
from sqlalchemy import update

from app.api.application import create_app
from app.services.operations import jobs
from app.services.runtime.context import Context
from app.storage import backups
from app.storage.database import Database
from app.storage.schema import migrate
from app.storage.tables import ExamRow
from tests.clinic import Clinic
from tests.samples import RELEASED
from tests.services.history.test_worklist import listed, review
from tests.simulated_series import CLUSTER, UPPER, field, hrt, rim_width, rnfl

pytestmark = pytest.mark.usefixtures("live")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def visit(clinic, exams, first=0, **fields):
    return [
        clinic.measured(acquired_at=f"{2010 + first + n}-03-05", **exam | fields)
        for n, exam in enumerate(exams)
    ]


def page(clinic):
    return clinic.browser()[0].get("/ui/patients/A-1042").text


def test_a_large_drop_is_announced_once_and_asks_for_a_repeat(clinic, rng):
    exams = visit(clinic, [field(rng), field(rng), field(rng, 20 * UPPER)], age_years=60)
    found = clinic.history()["progression"]
    assert (found["status"], found["findings"][0]["since"]) == ("possible", "2012-03-05")
    assert "Repeat the test" in found["summary"]
    assert listed(clinic)[0][1] == ["large_drop", "possible_progression", "outside_normal_limits"]
    assert '"headline">Large drop' in page(clinic)
    assert "Upper half of the field: down" in page(clinic)
    exams += visit(clinic, [field(rng, 20 * UPPER), field(rng, 20 * UPPER)], first=3)
    assert clinic.events("eye") == [
        ("eye.large_drop", exams[2]["id"]),
        ("eye.progression_detected", exams[3]["id"]),
    ]


def test_a_drop_that_the_repeat_contradicts_stays_listed_until_it_is_reviewed(clinic, rng):
    visit(clinic, [rnfl(rng, left) for left in (1, 1, 1, 1, 0.7, 1)])
    assert clinic.history()["progression"]["status"] == "no_change_detected"
    assert "large_drop" in listed(clinic)[0][1]
    assert "The loss no longer shows." in page(clinic)
    review(clinic)
    clinic.work()
    assert (listed(clinic), listed(clinic, state="all")) == ([], [("A-1042", [])])
    assert '"headline">No progression detected' in page(clinic)


@pytest.mark.parametrize(
    "remedy", [{"excluded": True}, {"patient_id": "B"}, rnfl(np.random.default_rng(1))]
)
def test_correcting_the_exam_takes_its_drop_off_the_list(clinic, rng, remedy):
    exams = visit(clinic, [rnfl(rng, left) for left in (1, 1, 1, 0.7)])
    clinic.patch(exams[3], **{k: v for k, v in remedy.items() if k != "kind"})
    clinic.work()
    assert listed(clinic, search="A-1042", state="all") == [("A-1042", [])]


def test_a_new_baseline_clears_the_status_but_only_a_review_clears_the_list(clinic, rng):
    exams = visit(clinic, [field(rng, 2 * n * CLUSTER) for n in range(6)])
    clinic.patch(exams[5], baseline=True)
    clinic.work()
    assert clinic.history()["progression"]["status"] == "too_few_exams"
    assert listed(clinic)[0][1][0] == "likely_progression"
    assert [kind for kind, _ in clinic.events("eye")] == ["eye.progression_detected"]


@pytest.mark.parametrize("target_has_the_eye", [False, True])
def test_a_held_loss_outlasts_an_archive_and_a_merge(clinic, rng, target_has_the_eye):
    visit(clinic, [rnfl(rng, left) for left in (1, 1, 1, 1, 0.7, 1)])
    visit(clinic, [rnfl(rng)], first=-1, backfill=True)
    visit(clinic, [rnfl(rng)], first=7, patient_id="B", eye="OD" if target_has_the_eye else "OS")
    assert clinic.post("/v1/patients/A-1042/merge", into="B", reason="r").is_success
    clinic.work()
    number, concerns = listed(clinic)[0]
    assert (number, concerns[:2]) == ("B", ["large_drop", "possible_progression"])


def test_excluding_the_first_exam_of_a_reviewed_drop_repeats_nothing(clinic, rng):
    exams = visit(clinic, [rnfl(rng, left) for left in (1, 1, 1, 0.7, 0.7, 0.7)])
    review(clinic)
    before = clinic.events("eye")
    clinic.patch(exams[3], excluded=True)
    clinic.work()
    assert (listed(clinic), clinic.events("eye")) == ([], before)


@pytest.mark.parametrize("new", [{"device": "new"}, {"circle_mm": 4.1}])
def test_a_reviewed_loss_on_an_old_device_does_not_cover_a_drop_on_the_new(clinic, rng, new):
    visit(clinic, [rnfl(rng, 1 - 0.05 * n) for n in range(6)], device="old")
    visit(clinic, [rnfl(rng) for _ in range(3)], first=6, **new)
    review(clinic)
    (last,) = visit(clinic, [rnfl(rng, 0.7)], first=9, **new)
    assert "large_drop" in listed(clinic)[0][1]
    assert clinic.events("eye")[-1] == ("eye.large_drop", last["id"])


def test_an_excluded_exam_is_no_baseline(clinic, rng):
    exams = visit(clinic, [field(rng, 2 * n * CLUSTER) for n in range(7)])
    clinic.patch(exams[5], baseline=True, excluded=True)
    clinic.patch(exams[0], excluded=True)
    clinic.work()
    (series,) = clinic.history()["series"]
    assert (series["status"], series["visits"]) == ("likely", 5)
    assert series["point_events"]["baselines"] == ["2011-03-05", "2012-03-05"]
    assert set(series["left_out"]) == {exams[0]["id"], exams[5]["id"]}


@pytest.mark.parametrize(("make", "followed"), [(rim_width, "mrw_g_um"), (hrt, "rim_area_mm2")])
def test_rim_width_and_hrt_parameters_are_trended_and_shown(clinic, rng, make, followed):
    visit(clinic, [make(rng, 1 - 0.07 * n) for n in range(6)])
    series = next(each for each in clinic.history()["series"] if each["followed"] == followed)
    assert (series["status"], series["rates"][followed]["beyond_ageing"]) == ("likely", True)
    assert "all round: down" in page(clinic)
    for path in ("figures/timeline.png", "report.pdf"):
        assert clinic.get(f"/v1/patients/A-1042/eyes/OD/{path}").is_success


def test_of_two_worsening_eyes_the_one_with_more_to_lose_comes_first(clinic):
    for name, (pace, age) in {"slow": (1.5, 55), "fast": (3, 55), "old": (1.5, 80)}.items():
        rng = np.random.default_rng(0)
        for n in range(6):
            exam = field(rng, pace * n * CLUSTER) | {"patient_id": name, "age_years": age + n}
            clinic.measure(acquired_at=f"{2010 + n}-03-05", **exam)
    clinic.work()
    assert [name for name, _ in listed(clinic, concern="likely_progression")] == [
        "fast",
        "slow",
        "old",
    ]


def test_the_learners_probability_is_in_the_api_and_not_on_the_page(clinic, rng):
    visit(clinic, [field(rng) for _ in range(3)])
    visit(clinic, [rnfl(rng) for _ in range(3)])
    assert clinic.history()["progression"]["learned"]["follow_ups"] == 2
    assert "learned" not in page(clinic).lower()


def test_an_upgrade_finds_what_was_missed_and_repeats_nothing_that_was_seen(new_database, tmp_path):
    """The release of schema 0001 wrote this backup. All its eyes but `slight` are reviewed."""
    released = RELEASED / "reviewed-0001.gz"
    (file := tmp_path / "backup").write_bytes(gzip.decompress(released.read_bytes()))
    with closing(Database(new_database())) as db:
        migrate(db)
        backups.restore(db, file)
        with db.write(None) as session:
            # Its simulated patients share exams, which would reopen them as filed twice.
            session.execute(update(ExamRow).values(fingerprint=None))
        context = Context(db, lambda ticket: None)
        with TestClient(create_app(context)) as client:
            clinic = Clinic(client, context, "Simulated clinic")
            before = clinic.events("e")
            assert "<p>Likely progression.</p>" in clinic.page("/ui/patients/SIMULATED-likely")
            jobs.refresh_after_upgrade(context)
            clinic.work()
            names = "likely", "possible", "stable", "missed-drop", "slight"
            found = [clinic.history(f"SIMULATED-{name}") for name in names]
            assert all(each["up_to_date"] for each in found)
            assert [each["progression"]["status"] for each in found] == [
                "likely", "likely", "no_change_detected", "possible", "too_few_exams",
            ]  # fmt: skip
            assert [(name, concerns[0]) for name, concerns in listed(clinic)] == [
                ("SIMULATED-missed-drop", "large_drop"),
                ("SIMULATED-slight", "likely_progression"),
            ]
            assert clinic.events("e") == [*before, ("eye.large_drop", found[3]["exams"][-1]["id"])]
        context.reads.store()
