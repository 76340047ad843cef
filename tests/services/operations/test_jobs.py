from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, select

from app.analysis.kinds import topography
from app.domain.errors import Unavailable
from app.domain.job import MAX_ATTEMPTS, Queue
from app.services.operations import jobs
from app.storage.tables import Job, Result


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
    (ticket,) = jobs.due(clinic.context.db, list(Queue), 10)
    with ThreadPoolExecutor(8) as pool:
        claims = list(pool.map(lambda _: jobs.claim(clinic.context.db, ticket.job_id), range(8)))
    assert sum(held is not None for held in claims) == 1


def test_a_runner_that_has_lost_its_lease_writes_nothing(clinic, monkeypatch):
    exam, successors = clinic.upload().json(), []
    during_analysis(
        monkeypatch, lambda: (clinic.let_time_pass(), successors.append(clinic.claim()))
    )
    jobs.execute(clinic.context, clinic.claim())
    assert (clinic.exam(exam)["status"], count(clinic, Result)) == ("running", 0)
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


def test_a_job_that_keeps_killing_its_worker_ends_as_failed(clinic):
    exam = clinic.upload().json()
    for _ in range(MAX_ATTEMPTS):
        assert clinic.claim()
        clinic.let_time_pass()
    clinic.work()
    assert "worker stopped" in clinic.exam(exam)["failure"]
    assert (count(clinic, Job), clinic.events("exam")) == (0, [("exam.failed", exam["id"])])


def test_todays_exam_goes_before_an_earlier_backfill(clinic):
    clinic.upload(patient_id="archived", backfill="true")
    today = clinic.upload().json()
    assert str(clinic.claim().subject_id) == today["id"]


def test_attempts_that_the_database_cuts_short_do_not_fail_an_exam(clinic, monkeypatch):
    def full(*_):
        raise Unavailable("database_unavailable", "full")

    exam = clinic.measure().json()
    with monkeypatch.context() as meanwhile:
        meanwhile.setattr("app.services.exams.scoring._record", full)
        for _ in range(7):
            with pytest.raises(Unavailable):
                clinic.work()
            clinic.let_time_pass()
    clinic.work()
    assert clinic.exam(exam)["status"] == "done"
