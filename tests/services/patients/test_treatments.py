from tests.simulated_tables import rnfl

EYE = {"patient_id": "A-1042", "eye": "OD"}
DROPS = EYE | {"kind": "medication", "name": "latanoprost", "started_on": "2020-01-01"}


def test_a_treatment_is_recorded_once_corrected_and_deleted(clinic):
    first, again = (clinic.post("/v1/treatments", **DROPS) for _ in range(2))
    assert (first.status_code, again.status_code, again.json()) == (201, 200, first.json())
    path = f"/v1/treatments/{first.json()['id']}"
    assert clinic.request("PATCH", path, json={"ended_on": "2019-01-01"}).status_code == 422
    change = {"eye": "OS", "ended_on": "2021-01-01"}
    assert clinic.request("PATCH", path, json=change).json() == first.json() | change
    assert clinic.post("/v1/treatments", **DROPS | {"eye": "OS"}).json()["ended_on"] == "2021-01-01"
    assert clinic.request("PATCH", path, json={"ended_on": None}).json()["ended_on"] is None
    for wanted, count in (({"eye": "left"}, 1), (EYE, 0), ({"patient_id": "nobody"}, 0)):
        assert len(clinic.get("/v1/treatments", **wanted).json()["items"]) == count
    assert "medication, since 1 Jan 2020" in clinic.page("/ui/patients/A-1042")
    assert clinic.request("DELETE", path).status_code == 204
    assert clinic.get(path).status_code == 404


def test_surgery_offers_the_first_test_after_it_as_a_baseline(clinic):
    def offers():
        return [o["exam_id"] for o in clinic.get("/v1/patients/A-1042").json()["baseline_offers"]]

    clinic.measured(acquired_at="2020-01-01")
    surgery = {"kind": "surgery", "name": "Trabeculectomy", "started_on": "2021-01-01"}
    clinic.post("/v1/treatments", **EYE, **surgery)
    clinic.measured(kind="tonometry", values={"iop_mmhg": 9}, acquired_at="2021-01-08")
    assert offers() == []
    after = clinic.measured(values=rnfl(0.99), acquired_at="2021-04-01")
    assert offers() == [after["id"]]
    assert "Start a baseline on 1 Apr 2021" in clinic.page("/ui/patients/A-1042")
    clinic.patch(after, baseline=True)
    assert offers() == []
