import numpy as np

from app.analysis.simulation.measurements import simulated_field
from app.domain.visual_field import GRIDS


def send(clinic, losses):
    rng = np.random.default_rng(0)
    exams = [
        clinic.measure(
            acquired_at=f"{2010 + n}-03-05", age_years=60 + n, values={"md_db": -1.5},
            **simulated_field(loss, rng),
        ).json()
        for n, loss in enumerate(losses)
    ]  # fmt: skip
    clinic.work()
    return exams


def test_a_field_keeps_the_devices_index_beside_ours_and_names_its_norms(clinic):
    exam = clinic.exam(send(clinic, [0.6])[0])
    assert exam["values"] == {"md_db": -1.5}
    assert -6 < exam["visual_field"]["md_db"] < -3
    assert "91" in exam["visual_field"]["model"]["trained_on"]


def test_fields_raise_the_alert_and_exclusions_withdraw_it(clinic):
    exams = send(clinic, np.linspace(0, 0.6, 6))
    assert clinic.history()["progression"]["by_kind"]["visual_field"]["status"] == "likely"
    clinic.patch(exams[5], baseline=True)
    clinic.work()
    assert [each["status"] for each in clinic.history()["series"]] == ["likely", "too_few_exams"]
    for exam in exams[3:]:
        clinic.patch(exam, excluded=True)
    clinic.work()
    kinds = [kind for kind, _ in clinic.events("eye")]
    assert kinds == ["eye.progression_detected", "eye.progression_withdrawn"]


def test_a_table_of_numbered_points_and_days_becomes_a_history(clinic):
    header = ",".join(["patient_id,eye,day,age_years", *(f"s{n}" for n in range(1, 55))])
    rows = [
        f"A-1042,OS,{400 * visit},{60 + visit},"
        + ",".join(str(29 - 3 * visit * (y > 0 and x < 0)) for x, y in GRIDS["24-2"])
        for visit in range(6)
    ]
    table = "\n".join([header, *rows]).encode()
    report = clinic.imported(table, acquired_at="2010-01-01", orientation="right_eye")
    assert report["counts"]["created"] == 6
    clinic.work()
    (series,) = clinic.history(eye="OS")["series"]
    assert (series["status"], series["last_visit"]) == ("likely", "2015-06-24")
    falling = [p for p in series["points"] if p["db_per_year"] < -1]
    assert len(falling) == 14
    assert all(p["x_deg"] < 0 < p["y_deg"] for p in falling)
