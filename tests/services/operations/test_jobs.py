from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from sqlalchemy import func, select

from app.analysis.kinds import topography
from app.analysis.kinds.oct import Oct
from app.domain.errors import Unavailable
from app.domain.job import MAX_ATTEMPTS, Queue
from app.services.operations import jobs, next_job
from app.storage.tables import Job, Result
from tests.simulated_tables import rnfl


def count(clinic, table):
    with clinic.context.db.read(clinic.id) as session:
        return session.scalar(select(func.count(table.id)))


def during_analysis(monkeypatch, interruption):
    analyse = topography.analyse

    def interrupted(*arguments):
        monkeypatch.undo()
        interruption()
        return analyse(*arguments)

    monkeypatch.setattr(topography, "analyse", interrupted)


def test_only_one_of_many_runners_claims_a_job(clinic):
    clinic.upload()
    (job,) = next_job.due(db := clinic.context.db, list(Queue))
    with ThreadPoolExecutor(8) as pool:
        claims = list(pool.map(lambda _: next_job.claim(db, job.unclaimed.job_id), range(8)))
    assert sum(held is not None for held in claims) == 1


def test_a_runner_that_has_lost_its_lease_writes_nothing(clinic, monkeypatch):
    exam, successors = clinic.upload().json(), []
    during_analysis(
        monkeypatch, lambda: (clinic.let_time_pass(), successors.append(clinic.claim()))
    )
    jobs.execute(clinic.context, clinic.claim())
    assert (clinic.exam(exam)["status"], count(clinic, Result)) == ("queued", 0)
    jobs.execute(clinic.context, successors[0])
    assert (clinic.exam(exam)["status"], count(clinic, Result)) == ("done", 1)


def test_a_score_of_an_exam_that_was_revised_meanwhile_is_dropped(clinic, monkeypatch):
    exam = clinic.upload().json()
    during_analysis(monkeypatch, lambda: clinic.upload(positive="posterior"))
    jobs.execute(clinic.context, clinic.claim())
    assert clinic.exam(exam)["assessment"] is None
    clinic.work()
    assert clinic.exam(exam)["assessment"]["category"] == "cannot_assess"
    assert count(clinic, Result) == 1


def test_a_passing_error_is_retried(clinic, monkeypatch):
    during_analysis(monkeypatch, lambda: 1 / 0)
    assert clinic.scored()["status"] == "done"


def test_a_job_that_keeps_failing_ends_as_failed_and_can_be_sent_again(clinic, monkeypatch):
    calls = []
    monkeypatch.setattr(topography, "analyse", lambda *_: calls.append(1) or {}["private detail"])
    exam = clinic.upload().json()
    for _ in range(MAX_ATTEMPTS + 2):
        clinic.work()
        clinic.let_time_pass()
    failed = clinic.exam(exam)
    assert (failed["status"], failed["assessment"], len(calls)) == ("failed", None, MAX_ATTEMPTS)
    assert "internal error" in failed["failure"]
    assert "private" not in failed["failure"]
    monkeypatch.undo()
    again = clinic.scored()
    assert (again["id"], again["status"], again["failure"]) == (exam["id"], "done", None)


def test_an_exam_that_keeps_killing_its_worker_fails_alone_and_holds_up_no_emergency(
    clinic, monkeypatch
):
    analyse, deaths = topography.analyse, []

    def poisoned(scan, *rest):
        if scan.pixel_x_um == 44:
            deaths.append(1)
            raise SystemExit
        return analyse(scan, *rest)

    monkeypatch.setattr(topography, "analyse", poisoned)
    days = (f"{2015 + n}-01-01" for n in range(7))
    sizes = zip(days, [45] * 3 + [44] + [45] * 3, strict=True)
    exams = [clinic.upload(acquired_at=day, pixel_um=str(um)).json() for day, um in sizes]
    while count(clinic, Job):
        with suppress(SystemExit):
            clinic.work()
        if len(deaths) == 2:
            clinic.measure(kind="tonometry", values={"iop_mmhg": 52})
        if len(deaths) == 3:
            assert clinic.events("eye.urgent")
        clinic.let_time_pass()
    assert [clinic.exam(exam)["status"] for exam in exams] == [
        *["done"] * 3,
        "failed",
        *["done"] * 3,
    ]
    assert (len(deaths), clinic.events("exam.failed")) == (
        MAX_ATTEMPTS,
        [("exam.failed", exams[3]["id"])],
    )
    assert clinic.history()["up_to_date"]


def test_a_history_that_keeps_failing_loses_no_result_and_hides_no_emergency(clinic, monkeypatch):
    monkeypatch.setattr("app.services.history.refresh.analyse_eye", lambda *_: 1 / 0)
    exam = clinic.measure(kind="tonometry", values={"iop_mmhg": 52}).json()
    while count(clinic, Job):
        clinic.work()
        clinic.let_time_pass()
    (entry,) = clinic.get("/v1/worklist").json()["items"]
    assert (clinic.exam(exam)["status"], entry["priority"]) == ("done", "urgent")
    assert not clinic.history()["up_to_date"]


def test_one_run_takes_an_eyes_exams_to_their_history_and_the_worklist(clinic):
    for year in range(2010, 2016):
        clinic.measure(acquired_at=f"{year}-01-01", values=rnfl(1 - (year - 2010) / 15))
    (job,) = next_job.due(clinic.context.db, list(Queue))
    jobs.execute(clinic.context, job.unclaimed)
    assert (count(clinic, Job), count(clinic, Result)) == (0, 6)
    assert clinic.history()["up_to_date"]
    assert clinic.get("/v1/worklist").json()["items"][0]["concerns"][0] == "likely_progression"


def test_two_runs_of_one_job_with_no_claim_store_it_once(clinic, monkeypatch):
    exam = clinic.upload().json()
    (job,) = next_job.due(clinic.context.db, list(Queue))
    during_analysis(monkeypatch, lambda: jobs.execute(clinic.context, job.unclaimed))
    jobs.execute(clinic.context, job.unclaimed)
    assert (count(clinic, Result), clinic.events("exam.completed")) == (
        1,
        [("exam.completed", exam["id"])],
    )


@pytest.mark.parametrize("how", ["entered", "with another exam"])
def test_a_birth_date_that_comes_while_an_exam_is_scored_is_not_lost_to_it(
    clinic, monkeypatch, how
):
    exam, assess = clinic.measure().json(), Oct.assess

    def overtaken(*arguments):
        monkeypatch.undo()
        if how == "entered":
            clinic.request("PUT", "/v1/patients/A-1042", json={"birth_date": "1994-03-05"})
        else:
            clinic.measure(eye="OS", birth_date="1994-03-05", values=rnfl(0.9))
        return assess(*arguments)

    monkeypatch.setattr(Oct, "assess", overtaken)
    clinic.work()
    with_an_age = clinic.neighbour().measured(age_years=30)
    assert clinic.exam(exam)["assessment"] == with_an_age["assessment"]
    assert with_an_age["assessment"] != clinic.neighbour().measured()["assessment"]


def table(rows):
    lines = (f"P{n},OD,2020-03-05,{80 + n % 20}" for n in range(rows))
    return "\n".join(["patient_id,eye,acquired_at,rnfl_g_um", *lines]).encode()


@pytest.mark.parametrize("form", ["JSON", "a table", "a job"])
def test_todays_exam_goes_before_any_archive_in_whatever_form_it_came(clinic, form):
    other = clinic.neighbour()
    other.imported(table(60))
    other.start_import(table(70))
    clinic.upload(patient_id="archived", backfill="true")
    if form == "JSON":
        clinic.measure(patient_id="P0")
    else:
        prefer = {"Prefer": "respond-async"} if form == "a job" else {}
        clinic.request("POST", "/v1/imports", prefer, files={"file": table(1)})
    jobs.execute(clinic.context, clinic.claim())
    assert clinic.history("P0")["up_to_date"]


def test_clinics_take_turns_with_their_archives(clinic):
    first, second, served = clinic, clinic.neighbour(), []
    for each in (first, second):
        each.imported(table(60))
    for _ in range(6):
        held = next_job.take(db := clinic.context.db, next_job.due(db, [Queue.BACKFILL])[0])
        served.append(held.clinic_id)
    assert served == [first.id, second.id] * 3


def test_no_read_queues_a_job(clinic, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("app.analysis.progression.history.METHOD", "history-0")
        exam = clinic.measured()
    eye = "/v1/patients/A-1042/eyes/OD"
    for path in ("/v1/patients/A-1042", f"{eye}/history", f"{eye}/fhir", f"{eye}/report.pdf"):
        assert clinic.get(path).is_success
    for path in ("/ui", "/ui/patients/A-1042", f"/ui/exams/{exam['id']}"):
        assert "<h1" in clinic.page(path)
    assert not count(clinic, Job)


def test_attempts_that_the_database_cuts_short_do_not_fail_an_exam(clinic, monkeypatch):
    def full(*_):
        raise Unavailable("database_unavailable", "full")

    exam = clinic.measure().json()
    with monkeypatch.context() as meanwhile:
        meanwhile.setattr("app.services.exams.results.store", full)
        for _ in range(7):
            with pytest.raises(Unavailable):
                clinic.work()
            clinic.let_time_pass()
    clinic.work()
    assert clinic.exam(exam)["status"] == "done"
