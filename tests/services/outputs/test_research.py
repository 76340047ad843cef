import csv
import io
from datetime import date

import numpy as np
import pytest

from app.analysis.simulation.measurements import simulated_field
from app.domain.errors import Conflict
from app.services.access import clinics
from app.services.offline.samples import writing
from app.services.outputs import research
from tests.exports import zipped
from tests.samples import scan_file

PLANTED = "Plantedname"


@pytest.fixture
def export(clinic, tmp_path):
    def run(name, study=""):
        clinic.work()
        operator = clinics.operator(clinic.context.db, clinic.name)
        research.export(clinic.context, operator, tmp_path / name, study)
        files = (tmp_path / name).glob("*.csv")
        return {f.stem: list(csv.DictReader(io.StringIO(f.read_text("utf-8")))) for f in files}

    return run


def test_no_name_id_or_date_of_any_field_or_file_header_is_exported(clinic, export, tmp_path):
    writing.write_samples(samples := tmp_path / "samples")
    clinic.imported(
        zipped({str(p.relative_to(samples)): p.read_bytes() for p in samples.rglob("*.*")})
    )
    texts = dict.fromkeys(
        ("patient_id", "patient_name", "device", "operator", "external_id"), PLANTED
    )
    texts |= {"birth_date": "1911-07-19", "acquired_at": "2003-11-27T09:41:17"}
    exam = clinic.scored(**texts)
    field = simulated_field(0.5, np.random.default_rng(0)) | {"values": {}}
    clinic.measure(
        **texts, **field, manufacturer=f"Zeiss {PLANTED}", strategy=f"{PLANTED} SITA Fast"
    )
    clinic.measure(
        **texts, kind="tonometry", values={"iop_mmhg": 20}, method=PLANTED, manufacturer=PLANTED
    )
    clinic.patch(exam, label="glaucoma", reason=PLANTED)
    for name in (PLANTED, f"Timolol for {PLANTED}"):
        given = {"patient_id": PLANTED, "eye": "OD", "kind": "medication", "name": name}
        clinic.post("/v1/treatments", **given, started_on="2003-11-28", ended_on="2003-12-19")
    plan = {"reviewed": False, "note": PLANTED, "next_due": "2031-05-23"}
    clinic.request("PUT", f"/v1/patients/{PLANTED}/eyes/OD/review", json=plan)
    tables = export("out")
    stored = clinic.get("/v1/exams", limit=200).json()["items"]
    assert len(tables["exams"]) == len(stored) > 20
    people = clinic.get("/v1/patients").json()["items"]
    secrets = {
        PLANTED,
        "SIMULATED",
        "2003-11-27",
        "2003-11-28",
        "2003-12-19",
        "2031-05-23",
        "09:41",
    }
    secrets |= {e["id"] for e in stored} | {p[k] for p in people for k in ("name", "birth_date")}
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    everything = b"".join(path.name.encode() + path.read_bytes() for path in files).lower()
    assert [each for each in secrets if each and each.lower().encode() in everything] == []
    own = [row for row in tables["exams"] if row["patient"] == tables["treatments"][0]["patient"]]
    assert {(row["age_years"], row["strategy"]) for row in own} == {("90", ""), ("90", "sita fast")}
    assert "timolol" in {row["name"] for row in tables["treatments"]}
    described = {(row["table"], row["column"]) for row in tables.pop("dictionary")}
    assert {
        (f"{name}.csv", column) for name, rows in tables.items() for column in rows[0]
    } == described


def test_values_maps_and_intervals_are_kept_and_pseudonyms_last_within_a_study(
    clinic, export, tmp_path
):
    clinic.upload(acquired_at="2020-01-01")
    clinic.measure(acquired_at="2020-01-31", values={"rnfl_g_um": 87.5})
    first, again, other = export("1"), export("2"), export("3", "another study")
    assert first == again
    assert first["patients"] != other["patients"]
    disc, oct_ = first["exams"]
    days = [date.fromisoformat(row["day"]) for row in (disc, oct_)]
    assert ((days[1] - days[0]).days, 31 <= (date(2020, 1, 1) - days[0]).days <= 330) == (30, True)
    assert {
        "exam": oct_["exam"],
        "source": "device",
        "name": "rnfl_g_um",
        "value": "87.5",
    } in first["values"]
    assert np.load(tmp_path / "1" / disc["map"]) == pytest.approx(
        np.load(io.BytesIO(scan_file())), abs=0.01
    )
    assert clinic.get("/v1/audit-events").json()["items"][0]["action"] == "patient.exported"
    with pytest.raises(Conflict):
        export("1")


def test_an_age_over_89_cannot_be_worked_out_from_an_earlier_one(clinic, export):
    for day in ("2012-03-05", "2024-03-05"):
        clinic.measure(acquired_at=day, birth_date="1925-06-17", age_years=None)
    assert [row["age_years"] for row in export("out")["exams"]] == ["", "90"]
