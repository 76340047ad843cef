"""Pressure, reviews with a plan, the worklist's figures and orders, and the service's view."""

import numpy as np
import pytest

from app.analysis.simulation.measurements import simulated_field
from tests.simulated_tables import rnfl

pytestmark = pytest.mark.usefixtures("live")

REVIEW = "/v1/patients/A-1042/eyes/OD/review"


def pressure(clinic, mmhg, day="2024-03-05", **more):
    return clinic.measured(kind="tonometry", values={"iop_mmhg": mmhg}, acquired_at=day, **more)


def entries(clinic, **wanted):
    clinic.work()
    return clinic.get("/v1/worklist", state="all", **wanted).json()["items"]


def review(clinic, **plan):
    (entry,) = entries(clinic)
    return clinic.request("PUT", REVIEW, json={"evidence": entry["evidence"], **plan})


def test_a_pressure_is_shown_and_never_called_normal(clinic):
    exam = pressure(clinic, 14, method="Goldmann")
    assert (exam["method"], exam["assessment"]["category"]) == ("Goldmann", "cannot_assess")
    assert [(e["concerns"], e["iop_mmhg"]) for e in entries(clinic)] == [([], 14)]
    page = clinic.page("/ui/patients/A-1042")
    assert ("14 mmHg" in page, "normal limits" in page, "Cannot be" in page) == (True, False, False)
    assert '"code":"mm[Hg]"' in clinic.get(f"/v1/exams/{exam['id']}/fhir").text
    for path in (f"/v1/exams/{exam['id']}", "/v1/patients/A-1042/eyes/OD"):
        assert clinic.get(f"{path}/report.pdf").status_code == 200
    pressure(clinic, 540, "2024-04-01")
    assert [(e["concerns"], e["iop_mmhg"]) for e in entries(clinic)] == [(["check_filing"], 14)]
    assert clinic.measure(method="Goldmann").status_code == 422


def test_a_high_pressure_opens_the_eye_but_setting_its_target_does_not(clinic):
    def state():
        (entry,) = entries(clinic)
        return entry["concerns"], bool(entry["reviewed_at"])

    pressure(clinic, 20)
    review(clinic, target_iop_mmhg=16, note="Add drops.", next_due="2024-09-01")
    assert state() == (["high_pressure"], True)
    pressure(clinic, 16, "2024-06-01")
    assert state() == ([], True)
    pressure(clinic, 17, "2024-09-01")
    assert state() == (["high_pressure"], False)
    kept = review(clinic, target_iop_mmhg=None).json()
    assert (kept["note"], kept["next_due_suggested"], state()) == ("Add drops.", True, ([], True))
    pressure(clinic, 24, "2024-10-01")
    assert state() == (["high_pressure"], False)
    review(clinic, next_due="2024-11-01")
    clinic.wait_until("2024-11-02")
    assert "1 Nov 2024, overdue" in clinic.page("/ui/service")


def test_a_pressure_that_is_corrected_upward_opens_the_eye_again(clinic):
    exam = pressure(clinic, 14)
    review(clinic)
    clinic.patch(exam, values={"iop_mmhg": 41})
    assert [e["reviewed_at"] for e in entries(clinic)] == [None]


@pytest.mark.parametrize("kind", ["oct", ""])
def test_a_tables_pressure_is_its_own_exam_and_spoils_no_other(clinic, kind):
    clinic.wait_until("2021-01-01")
    rows = (
        f"{kind},A,OD,{y}-01-01,{um},{iop}" for y, um, iop in ((2020, 90, 18), (2021, 89, "18/19"))
    )
    table = "\n".join(["kind,patient_id,eye,acquired_at,rnfl_g_um,iop_mmhg", *rows])
    outcomes = clinic.imported(table.encode())["rows"]
    assert [(r["row"], f["column"]) for r in outcomes for f in r["faults"]] == [(3, "iop_mmhg")]
    stored = sorted(exam["kind"] for exam in clinic.get("/v1/exams").json()["items"])
    assert stored == ["oct", "oct", "tonometry"]


def test_a_review_of_stale_evidence_stores_no_plan(clinic):
    pressure(clinic, 20)
    assert clinic.request("PUT", REVIEW, json={"note": "x", "evidence": "old"}).status_code == 409
    assert clinic.get("/v1/patients/A-1042").json()["reviews"] == []


def test_many_eyes_are_reviewed_at_once_but_not_one_with_new_evidence(clinic):
    for number in "AB":
        pressure(clinic, 20, patient_id=number)
    seen = [{k: e[k] for k in ("patient_id", "eye", "evidence")} for e in entries(clinic)]
    pressure(clinic, 40, "2024-04-01", patient_id="B")
    marked = clinic.post("/v1/reviews", eyes=seen, next_due="2030-01-01").json()
    assert [(e["patient_id"], e["next_due"]) for e in marked["reviewed"]] == [("A", "2030-01-01")]
    assert [e["patient_id"] for e in marked["new_evidence"]] == ["B"]
    assert [e["patient_id"] for e in clinic.get("/v1/worklist").json()["items"]] == ["B"]


@pytest.mark.parametrize(
    ("sort", "order"),
    [("field_rate", "ABC"), ("md", "ABC"), ("rnfl_rate", "BAC"), ("iop", "CBA"), ("due", "ABC")],
)
def test_the_worklist_pages_through_each_order_with_unknowns_last(clinic, sort, order):
    rng = np.random.default_rng(0)
    for year in range(5):
        for number, pace in {"A": 0.2, "B": 0.02}.items():
            filing = {"patient_id": number, "acquired_at": f"201{year}-01-01", "age_years": 60}
            clinic.measure(**filing, **simulated_field(pace * year, rng), values={})
            clinic.measure(**filing, values=rnfl(1 - pace / 9 - year * (0.04 - pace / 7)))
    for number, mmhg, due in (("B", 12, "2025-01-01"), ("C", 30.5, "2026-01-01")):
        pressure(clinic, mmhg, patient_id=number)
        path = f"/v1/patients/{number}/eyes/OD/review"
        clinic.request("PUT", path, json={"reviewed": False, "next_due": due})
    found, cursor = [], {}
    while cursor is not None:
        page = clinic.get("/v1/worklist", state="all", sort=sort, limit=1, **cursor).json()
        found, cursor = found + page["items"], page["next"] and {"cursor": page["next"]}
    assert "".join(entry["patient_id"] for entry in found) == order
    first = found[order.index("A")]
    (series,) = (s for s in clinic.history("A")["series"] if s["followed"] == "md_db")
    assert first["md_db_per_year"] == series["rates"]["md_db"]["per_year"] < -1
    assert first["md_db"] == pytest.approx([*series["by_visit"].values()][-1], abs=0.3)


def test_the_quality_report_counts_retakes_by_month(clinic):
    rng = np.random.default_rng(0)
    sent = [("03-01", "HFA 3", 0.3), ("03-20", "hfa3", 0), ("04-02", "HFA 3", 0)]
    for day, device, rate in sent:
        filing = {"acquired_at": f"2024-{day}", "device": device, "operator": "Desk 1"}
        clinic.measured(**filing, **simulated_field(0, rng), values={}, false_positive_rate=rate)
    clinic.measured(signal_quality=3)

    def rows(by):
        found = clinic.get("/v1/quality-report", by=by).json()["items"]
        return [(r["month"], bool(r[by]), r["exams"], r["retakes"], r["unreliable"]) for r in found]

    expected = [("2024-04", True, 1, 0, 0), ("2024-03", False, 1, 1, 0), ("2024-03", True, 2, 1, 1)]
    assert rows("device") == rows("operator") == expected
