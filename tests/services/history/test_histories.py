from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sqlalchemy import select, update

from app.domain.eye import Eye
from app.domain.job import Queue
from app.services.history import refresh
from app.services.operations import jobs, next_job
from app.storage.tables import HistoryEntry, PatientEye
from tests.samples import npy, small_scan, visit_maps

LOSS = visit_maps(np.linspace(0, 250, 6))
STABLE = visit_maps([0] * 5)
STRANGER = visit_maps([0], seed=5, damage=0.8)


def without_ids(history):
    exams = [{**exam, "id": None} for exam in history["exams"]]
    series = [{**each, "exam_ids": None} for each in history["series"]]
    return {**history, "patient_id": None, "exams": exams, "series": series}


def test_a_history_holds_each_exam_in_order_with_its_place_on_the_map(clinic):
    exams = clinic.follow(LOSS, patient_id="a/b c")
    history = clinic.history("a/b c", "right")
    assert (history["patient_id"], history["eye"], history["up_to_date"]) == ("a/b c", "OD", True)
    assert [exam["id"] for exam in history["exams"]] == [exam["id"] for exam in exams]
    last, stated = clinic.exam(exams[-1]), history["progression"]
    assert history["exams"][-1].items() >= {k: last[k] for k in ("subtype", "map_unit")}.items()
    assert last["subtype"] in range(1, 11)
    assert (stated["status"], stated["as_of"]) == ("likely", last["acquired_at"])
    assert stated["by_kind"]["topography"]["p_value"] == stated["p_value"] < 0.01
    assert (history["series"][0]["loss"]["sector"], len(history["series"][0]["rates"])) == (
        "ti",
        17,
    )
    change = clinic.get("/v1/patients/a/b c/eyes/OD/change-map").json()
    rows, columns = np.nonzero(change["significant"])
    assert columns.mean() < 16 < rows.min()
    with clinic.context.db.read(clinic.id) as session:
        stored = session.scalars(select(HistoryEntry.exam_id).order_by(HistoryEntry.position))
        assert list(map(str, stored)) == [exam["id"] for exam in exams]


def test_the_order_of_arrival_makes_no_difference(clinic):
    clinic.follow(LOSS)
    for visit in (4, 0, 5, 2, 1, 3):
        clinic.follow([LOSS[visit]], first=visit, patient_id="late")
    assert without_ids(clinic.history("late")) == without_ids(clinic.history())


def test_it_is_not_up_to_date_until_every_exam_is_reflected(clinic):
    clinic.follow(STABLE[:2])
    clinic.upload(npy(STABLE[2].heights_um))
    assert (clinic.history()["up_to_date"], len(clinic.history()["exams"])) == (False, 3)
    clinic.work()
    history = clinic.history()
    assert history["up_to_date"]
    assert history["series"][0]["visits"] == 3
    assert history["progression"]["p_value"] > 0.05


def test_an_eye_has_one_history_job_which_runs_again_if_the_eye_changes_meanwhile(
    clinic, monkeypatch
):
    exams, analyse = clinic.follow(STABLE), refresh.analyse_eye
    clinic.patch(exams[0], label="healthy")

    def overtaken(*arguments):
        monkeypatch.undo()
        clinic.patch(exams[1], excluded=True)
        clinic.history()
        assert not clinic.claim()
        return analyse(*arguments)

    monkeypatch.setattr(refresh, "analyse_eye", overtaken)
    jobs.execute(clinic.context, clinic.claim())
    jobs.execute(clinic.context, clinic.claim())
    assert not clinic.claim()
    assert (clinic.history()["up_to_date"], clinic.history()["series"][0]["visits"]) == (True, 4)


def test_the_quick_lane_passes_over_a_long_history(clinic):
    for n in range(41):
        clinic.measure(acquired_at=f"{1981 + n}-01-01")
    clinic.measure(patient_id="short", values={"rnfl_g_um": 90})
    (quick,) = next_job.due(clinic.context.db, [Queue.SCORING], quick=True)
    jobs.execute(clinic.context, next_job.take(clinic.context.db, quick))
    assert (clinic.history("short")["up_to_date"], clinic.history()["up_to_date"]) == (True, False)


def test_workers_that_race_on_one_eye_end_with_the_same_history_and_one_alert(clinic):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda visit: clinic.follow([LOSS[visit]], first=visit), range(6)))
    clinic.work()
    alerts = [kind for kind, _ in clinic.events("eye")]
    assert alerts.count("eye.progression_detected") - alerts.count("eye.progression_withdrawn") == 1
    clinic.follow(LOSS, patient_id="alone")
    assert without_ids(clinic.history()) == without_ids(clinic.history("alone"))


def test_a_new_method_or_map_refreshes_the_history_and_repeats_no_alert(clinic, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("app.analysis.progression.history.METHOD", "history-0")
        clinic.follow(LOSS)
    assert not clinic.history()["up_to_date"]
    assert not clinic.claim()
    jobs.refresh_after_upgrade(clinic.context)
    clinic.work()
    assert (clinic.history()["up_to_date"], len(clinic.events("eye"))) == (True, 1)


def test_an_alert_is_raised_once_and_withdrawn_only_by_what_undoes_it(clinic):
    exams = clinic.follow(LOSS[:5])
    detected = [("eye.progression_detected", exams[4]["id"])]
    exams += clinic.follow(LOSS[5:], first=5)
    for exam in exams[:3]:
        clinic.patch(exam, age_years=60)
    # A refresh that runs while three exams are being scored again must not miss them.
    clinic.work(Queue.HISTORY)
    clinic.patch(exams[5], baseline=True)
    clinic.work()
    assert [series["status"] for series in clinic.history()["series"]] == [
        "likely",
        "too_few_exams",
    ]
    assert clinic.events("eye") == detected
    for exam in exams[3:5]:
        clinic.patch(exam, patient_id="someone else")
    clinic.work()
    assert clinic.events("eye") == [*detected, ("eye.progression_withdrawn", exams[4]["id"])]


def test_a_backfill_gives_no_events_and_the_next_live_exam_raises_its_alert(clinic):
    clinic.follow(LOSS[:5], backfill="true")
    assert (clinic.history()["progression"]["status"], clinic.events("e")) == ("likely", [])
    (live,) = clinic.follow(LOSS[5:], first=5)
    assert clinic.events("eye") == [("eye.progression_detected", live["id"])]


@pytest.mark.parametrize("remedy", [{"noisy": False}, {"patient_id": "its own patient"}])
def test_a_misfiled_scan_is_announced_and_then_cleared(clinic, remedy):
    misfiled = clinic.follow(STABLE[:3] + STRANGER)[3]
    assert [exam["noisy"] for exam in clinic.history()["exams"]] == [False, False, False, True]
    clinic.patch(misfiled, **remedy)
    clinic.work()
    assert not any(exam["noisy"] for exam in clinic.history()["exams"])
    expected = [("exam.noisy", misfiled["id"]), ("exam.noisy_cleared", misfiled["id"])]
    assert clinic.events("exam.noisy") == expected


def test_a_change_that_counted_on_a_job_which_then_missed_it_still_gets_a_refresh(
    clinic, monkeypatch
):
    """The worklist is read, because reading the history would mend it."""
    analyse = refresh.analyse_eye

    def overtaken(*arguments):
        monkeypatch.undo()
        with clinic.context.db.write(clinic.id) as session:
            session.execute(update(PatientEye).values(revision=PatientEye.revision + 1))
        return analyse(*arguments)

    monkeypatch.setattr(refresh, "analyse_eye", overtaken)
    clinic.measured()
    assert len(clinic.get("/v1/worklist").json()["items"]) == 1


def test_two_swapped_exams_can_be_refiled_at_once(clinic):
    exams = [clinic.measured(patient_id=n, acquired_at=f"202{n}-01-01") for n in "01"]
    with ThreadPoolExecutor(2) as pool:
        for numbers in ("10", "01") * 3:
            moved = pool.map(
                lambda exam, number: clinic.patch(exam, patient_id=number), exams, numbers
            )
            assert "".join(exam["patient_id"] for exam in moved) == numbers


@pytest.mark.parametrize("wrong", [{"eye": Eye.OS}, {"sign": -1}])
def test_a_scan_refused_for_its_shape_keeps_the_eye_from_being_called_stable(clinic, wrong):
    """A large new notch can make a disc look like the other eye's, or upside down."""
    clinic.follow(visit_maps([0] * 7))
    assert clinic.history()["progression"]["status"] == "no_change_detected"
    heights = wrong.get("sign", 1) * small_scan(0.2, 6, wrong.get("eye", Eye.OD)).heights_um
    exam = clinic.scored(npy(heights))
    (series,) = (history := clinic.history())["series"]
    assert exam["assessment"]["category"] == "cannot_assess"
    assert series["shortfall"] == "latest_test_doubtful"
    assert history["progression"]["status"] != "no_change_detected"
    clinic.patch(exam, excluded=True)
    clinic.work()
    assert clinic.history()["progression"]["status"] == "no_change_detected"
