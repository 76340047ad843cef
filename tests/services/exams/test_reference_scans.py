"""A disc that the gate doubts is judged by its eye's accepted scans."""

from itertools import permutations
from unittest.mock import patch

import pytest

from app.domain.eye import Eye
from app.services.operations import jobs
from app.storage.tables import Result
from tests.samples import npy, visit_maps

# Alone, each of the notched scans looks like the other eye's.
SOUND, ALSO_SOUND, *NOTCHED = visit_maps([0, 0, 300, 300], degrees=225)


def send(clinic, scan, year, **fields):
    return clinic.upload(npy(scan.heights_um), acquired_at=f"{year}-03-05", **fields).json()


def refused(clinic, *exams):
    clinic.work()
    return [clinic.exam(exam)["quality"]["verdict"] == "unusable" for exam in exams]


def test_a_notched_disc_that_fits_is_scored_at_once_as_if_its_side_were_confirmed(clinic):
    clinic.follow([SOUND])
    file, other = npy(NOTCHED[0].heights_um), clinic.neighbour()
    exam, confirmed = clinic.scored(file), other.scored(file, eye_confirmed="true")
    assert (exam["assessment"], exam["quality"]) == (confirmed["assessment"], confirmed["quality"])
    assert exam["eye_confirmed"] is None
    assert ("exam.amended", exam["id"]) not in clinic.events("exam")
    assert clinic.history()["progression"]["status"] == "possible"


@pytest.mark.parametrize("order", list(permutations(range(3))))
@pytest.mark.parametrize("is_one_by_one", [True, False])
def test_the_order_of_scoring_does_not_matter(clinic, order, is_one_by_one):
    scans = SOUND, *NOTCHED
    exams = []
    for n in order:
        exams.append(send(clinic, scans[n], 2015 + n))
        if is_one_by_one:
            clinic.work()
    assert refused(clinic, *exams) == [False] * 3


def test_a_job_that_runs_out_of_time_after_each_scan_reaches_the_same_verdicts(clinic):
    with patch.multiple("app.services.history.eye_job", _BATCH_S=0, _TIMES_THE_READING=0):
        exams = clinic.follow([SOUND, *NOTCHED])
    assert refused(clinic, *exams) == [False] * 3
    assert ("exam.amended", exams[-1]["id"]) in clinic.events("exam")


def test_a_witness_that_comes_during_the_scans_own_analysis_is_not_missed(clinic, monkeypatch):
    exam = send(clinic, NOTCHED[0], 2016)
    held, write = clinic.claim(), type(clinic.context).write

    def after_the_witness(*arguments, **options):
        monkeypatch.undo()
        clinic.follow([SOUND])
        return write(*arguments, **options)

    monkeypatch.setattr(type(clinic.context), "write", after_the_witness)
    jobs.execute(clinic.context, held)
    assert refused(clinic, exam) == [False]


def test_doubted_scans_wait_for_a_person_to_confirm_one_and_fall_with_it(clinic):
    first, *others = clinic.follow(visit_maps([300] * 3, degrees=225, damage=0.8))
    assert refused(clinic, first, *others) == [True] * 3
    clinic.patch(first, eye_confirmed=True)
    assert refused(clinic, first, *others) == [False] * 3
    clinic.patch(first, excluded=True)
    assert refused(clinic, *others) == [True] * 2
    clinic.patch(first, excluded=False)
    assert refused(clinic, *others) == [False] * 2


@pytest.mark.parametrize(
    "change", [{"noisy": True}, {"eye": "OS"}, {"patient_id": "B"}, {"device": "Other"}]
)
def test_a_scan_is_refused_again_when_its_witness_goes(clinic, change):
    witness, *others = clinic.follow([SOUND, *NOTCHED])
    clinic.patch(witness, **change)
    assert refused(clinic, *others) == [True] * 2


def test_a_witness_that_is_refiled_and_erased_vouches_no_more(clinic):
    witness, exam = clinic.follow([SOUND, NOTCHED[0]])
    clinic.patch(witness, patient_id="B")
    assert clinic.request("DELETE", "/v1/patients/B").status_code == 204
    assert refused(clinic, exam) == [True]


def test_the_fellow_eyes_scans_stay_refused(clinic):
    """The simulated fellow disc is this one's exact mirror image."""
    exams = clinic.follow([SOUND, *visit_maps([0, 0], eye=Eye.OS)])
    assert refused(clinic, *exams) == [False, True, True]


@pytest.mark.parametrize("own_visits", [1, 2])
def test_a_misfiled_visit_that_was_accepted_cannot_outvote_the_eyes_own(clinic, own_visits):
    clinic.follow([SOUND, ALSO_SOUND][:own_visits])
    *accepted, last = visit_maps([0] * 4, seed=6, eye=Eye.OS, damage=0.9)
    for scan in accepted:
        send(clinic, scan, 2020, eye_confirmed="true")
    assert refused(clinic, send(clinic, last, 2021)) == [True]


def test_a_new_visit_does_not_rescore_a_scan_that_has_enough_earlier_ones(clinic):
    *earlier, later = visit_maps([0] * 6)
    clinic.follow([*earlier, NOTCHED[0]])
    send(clinic, later, 2024)
    clinic.work()
    with clinic.context.db.read(clinic.id) as session:
        assert len(session.every(Result)) == 7
