import json
import re
import zipfile
from functools import partial

import numpy as np
import pytest
from sqlalchemy import update

from app.formats import archives
from app.services.offline.samples.writing import write_samples
from app.storage.tables import ExamRow, SentExam
from tests import dicoms, exports
from tests.exports import humphrey, humphrey_series, octopus_row, zipped
from tests.formats.devices.test_oct_scans import surface
from tests.samples import SCAN_FIELDS, UPLOAD_FIELDS, scan_file, small_scan
from tests.simulated_tables import rnfl

HEADER = "patient_id,eye,acquired_at,rnfl_g_um\n"


def table(count):
    return HEADER + "".join(f"P-{n % 7},OD,{1990 + n // 7}-03-05,{60 + n}\n" for n in range(count))


def post(clinic, file, **fields):
    return clinic.request("POST", "/v1/imports", data=fields, files={"file": ("t", file)})


def stored(clinic):
    return clinic.get("/v1/exams", limit=200).json()["items"]


@pytest.mark.slow
def test_every_sample_is_imported_from_one_zip_and_then_adds_nothing(clinic, tmp_path):
    archive = zipped({name: (tmp_path / name).read_bytes() for name in write_samples(tmp_path)})
    exams = clinic.scored_import(archive)
    assert {exam["quality"]["verdict"] for exam in exams} == {"good"}
    assert all(exam["patient_id"].startswith("SIMULATED-") for exam in exams)
    assert clinic.history("SIMULATED-worsening")["progression"]["status"] == "likely"
    assert clinic.imported(archive)["counts"]["unchanged"] == len(exams) == 36


def test_a_zip_answers_by_file_and_row_and_a_bad_file_holds_up_no_other(clinic):
    inner = zipped({"b.vol": exports.circle(), "b.pdf": "%PDF-1.7", "__MACOSX/._b": "x"})
    files = {"../a.csv": table(2) + "P,OU,2024-03-05,9", "in.zip": inner, "map.npy": scan_file()}
    rows = clinic.imported(zipped(files | {".DS_Store": "x", "cut.zip": inner[:99]}), eye="OD")[
        "rows"
    ]
    assert [(row["file"], row["row"], row["outcome"]) for row in rows] == [
        ("../a.csv", 2, "created"), ("../a.csv", 3, "created"), ("../a.csv", 4, "refused"),
        ("cut.zip", None, "refused"), ("in.zip/b.pdf", None, "refused"),
        ("in.zip/b.vol", None, "created"), ("map.npy", None, "refused"),
    ]  # fmt: skip
    assert "PDF" in rows[4]["faults"][0]["detail"]
    assert "manifest" in rows[6]["faults"][0]["detail"]


@pytest.mark.parametrize(
    "text",
    ["Hello", "ID,Side,Day," + ",".join(f"P{n}" for n in range(54)) + "\n7,R,1" + ",30" * 54],
)
def test_a_text_with_no_known_header_is_told_to_map_its_columns(clinic, text):
    answer = post(clinic, text)
    assert (answer.status_code, "columns" in answer.json()["detail"]) == (422, True)


def test_the_forms_id_goes_to_one_person(clinic):
    files = {"a": octopus_row(c1=""), "b": octopus_row(c1="", c4="1.1.1980", c27="06.03.2024")}
    assert [row["outcome"] for row in clinic.imported(zipped(files), patient_id="A")["rows"]] == [
        "created",
        "refused",
    ]
    unnamed = exports.HEYEX_RNFL.replace("PatientID", "Firstname").replace(
        "4/3/1960,R", "1/1/1980,R"
    )
    assert "several people" in post(clinic, unnamed, patient_id="A").text


def test_a_manifest_in_a_zip_is_read_as_the_form_says(clinic):
    manifest = "file;Pacjent;eye;acquired_at\nm.npy;Ł-1;R;03/04/2022".encode("cp1250")
    form = {"encoding": "cp1250", "date_order": "dmy", "columns": '{"Pacjent": "patient_id"}'}
    file = zipped({"in/list.csv": manifest, "in/m.npy": scan_file()})
    (exam,) = clinic.scored_import(file, **form, **SCAN_FIELDS)
    assert (exam["patient_id"], exam["acquired_at"][:10]) == ("Ł-1", "2022-04-03")


def nested(depth):
    return zipped({"a.zip": nested(depth - 1)}) if depth else table(1)


def overstated():
    data = bytearray(zipped({f"{n}": "x" for n in "abc"}))
    for start in (i for i in range(len(data)) if data.startswith(b"PK\1\2", i)):
        data[start + 24 : start + 28] = (2**31 - 1).to_bytes(4, "little")
    return bytes(data)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: nested(4), "nested over 3"),
        (
            lambda: zipped(dict.fromkeys(map(str, range(archives.MAX_FILES + 1)), ""), 0),
            "over 10,000 files",
        ),
        (overstated, "over 4 GB"),
        (lambda: HEADER + "P,OD,2024-03-05,90\n" * 100_001, "over 100,000 exams"),
    ],
)
@pytest.mark.slow
def test_an_import_past_a_limit_is_refused_whole(clinic, make, cause):
    answer = post(clinic, make())
    assert (answer.status_code, cause in answer.json()["detail"], stored(clinic)) == (413, True, [])


def test_a_member_that_is_too_large_or_oddly_packed_is_refused_unread(clinic):
    files = {"big": bytes(65 * 2**20), "odd.zip": zipped({"a": table(1)}, zipfile.ZIP_BZIP2)}
    big, odd, good = clinic.imported(zipped(files | {"z.zip": nested(2)}))["rows"]
    assert ("64 MB" in str(big), "compression" in str(odd), good["outcome"]) == (
        True,
        True,
        "created",
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_bare_map_is_imported_with_its_fields(clinic, encoding):
    text = "Eye OD, device 7\n" + "\n".join(
        "\t".join(f"{um:.1f}" for um in row) for row in small_scan().heights_um
    )
    (exam,) = clinic.scored_import(text.encode(encoding), **UPLOAD_FIELDS)
    assert exam["assessment"]["category"] == "outside_normal_limits"
    assert (
        clinic.upload(text.encode("utf-16-le"), encoding="utf-16-le", eye="OS").status_code == 202
    )


def test_a_vol_takes_the_main_route_and_is_kept_without_its_images(clinic):
    sent = exports.radial(surface("OS"), circles=[3.5], eye="OS")
    disc, rnfl = clinic.scored_import(sent, positive="anterior")
    assert (disc["kind"], disc["eye"], disc["quality"]["verdict"]) == ("topography", "OS", "good")
    assert disc["subtype"] is not None
    assert {each["kind"] for each in clinic.history(eye="OS")["exams"]} == {"topography", "oct"}
    assert len(kept := clinic.get(f"/v1/exams/{disc['id']}/file").content) < len(sent) / 2
    assert clinic.imported(kept)["counts"]["unchanged"] == 2
    assert clinic.get(f"/v1/exams/{rnfl['id']}/figures/profile.png").content.startswith(b"\x89PNG")
    assert "/v1/imports" in clinic.request("POST", "/v1/exams", files={"file": sent}).text
    assert "contradicts the file" in post(clinic, sent, eye="OD").text


@pytest.mark.parametrize(
    "heights",
    [
        lambda x, y: 15 * (x**2 + y**2) - 150 * np.exp(-(x**2 + y**2) / 0.25) + 20 * x,
        lambda x, y: 40 * x**2 + 50 * y**2 - 260 * np.exp(-(x**2 + y**2) / 0.35),
        lambda x, y: surface("OD")(x - 1.9, y),
    ],
)
def test_a_scan_of_the_macula_or_beside_the_disc_is_refused(clinic, heights):
    grid = heights(*np.meshgrid(*[np.linspace(-2.2, 2.2, 99)] * 2))
    for file in (exports.raster(heights), dicoms.saved(dicoms.segmentation(grid))):
        assert post(clinic, file).json()["code"] == "no_disc"
    assert stored(clinic) == []


def test_a_report_of_both_eyes_is_two_exams_by_any_route(clinic):
    file = dicoms.saved(dicoms.report(*(dicoms.group(s, None, {131264: 90}) for s in "RL")))
    assert clinic.request("POST", "/dicomweb/studies", **dicoms.related(file)).status_code == 200
    rows = clinic.imported(file)["rows"]
    assert [(row["eye"], row["outcome"]) for row in rows] == [
        ("OD", "unchanged"),
        ("OS", "unchanged"),
    ]


@pytest.mark.parametrize(
    "other",
    [
        octopus_row(c20=5, c27="05.03.2025"),
        octopus_row(c24=1, c27="05.03.2025"),
        octopus_row(c23=4, c27="05.03.2025"),
        humphrey(humphrey_series(strategy=9, more="<STIMULUS_COLOR>2</STIMULUS_COLOR>")).replace(
            "2024", "2025"
        ),
    ],
)
def test_another_kind_of_test_is_neither_judged_by_the_norms_nor_pooled(clinic, other):
    (standard,), (odd,) = (clinic.scored_import(each) for each in (octopus_row(), other))
    assert standard["assessment"]["category"] == "outside_normal_limits"
    is_gross = "any age" in odd["assessment"]["reasons"][0]
    assert is_gross or odd["assessment"]["category"] == "cannot_assess"
    assert odd["visual_field"]["md_db"] is None
    assert all(len(series["exam_ids"]) == 1 for series in clinic.history()["series"])


def test_stating_the_scale_later_in_a_series_hides_no_loss(clinic):
    """The eye loses 0.8 dB a year. From the sixth year its scale is stated, which adds 4 dB."""
    for year in range(10):
        points = [
            {"x_deg": x, "y_deg": y, "db": 27 - 0.8 * year} for x, y in exports.thresholds("OD")
        ]
        scale = {"max_luminance_asb": 4000} if year > 4 else {}
        filing = {"acquired_at": f"{2010 + year}-03-05", "manufacturer": "Haag-Streit"}
        clinic.measure(kind="visual_field", values={}, points=points, **filing, **scale)
    clinic.work()
    findings = clinic.history()["progression"]["findings"]
    assert (findings[0]["status"], findings[-1]["until"]) == ("likely", "2019-03-05")
    assert all(each["per_year"] == pytest.approx(-0.8, abs=0.15) for each in findings)


def test_a_stored_dicom_field_that_is_now_read_better_is_revised_by_its_own_file(clinic):
    file = dicoms.saved(dataset := dicoms.perimetry())
    (exam,) = clinic.scored_import(file)
    with clinic.context.db.write(clinic.id) as session:
        session.execute(update(ExamRow).values(content_sha256="as once read"))
        session.execute(update(SentExam).values(content_sha256="as once read", request_sha256=None))
    assert clinic.imported(file)["rows"][0]["exam_id"] == exam["id"]
    dataset.VisualFieldTestPointSequence[0].SensitivityValue = 1
    assert "already stored as exam" in str(clinic.imported(dicoms.saved(dataset))["rows"])


def test_the_age_follows_the_birth_date_which_stays_with_the_patient(clinic):
    exam = clinic.measured(birth_date="1960-03-05", operator="Room 1")
    assert (exam["age_years"], exam["operator"]) == (64, "Room 1")
    assert clinic.patch(exam, acquired_at="2014-03-05")["age_years"] == 54
    assert clinic.patch(exam, birth_date="1950-03-05")["age_years"] == 64
    clinic.measured(birth_date="1950-03-05", values=rnfl(0.9))
    moved = clinic.patch(exam, patient_id="B")
    assert (moved["age_years"], moved["birth_date"], moved["operator"]) == (None, None, "Room 1")
    other = clinic.scored(birth_date="1960-03-05")
    assert (clinic.patch(other, age_years=30)["age_years"], clinic.exam(other)["birth_date"]) == (
        30,
        None,
    )


@pytest.mark.parametrize("unit", ["um", "µm", "micrometres", "Microns"])
def test_fhir_with_a_written_unit_and_a_conditional_subject(clinic, unit):
    clinic.request("PATCH", "/v1/clinic", json={"identifier_system": "urn:oid:2.999.1"})
    observation = {
        "resourceType": "Observation", "status": "final", "effectiveDateTime": "2022-05-06",
        "code": {"coding": [{"system": "http://loinc.org", "code": "86301-9"}]},
        "subject": {"reference": "Patient?identifier=urn%3Aoid%3A2.999.1%7CA+1"},
        "valueQuantity": {"value": 70, "unit": unit},
    }  # fmt: skip
    (exam,) = clinic.post("/v1/fhir", **observation).json()["items"]
    assert (exam["patient_id"], exam["values"]) == ("A+1", {"rnfl_g_um": 70})
    assert clinic.imported(json.dumps(observation))["rows"][0]["exam_id"] == exam["id"]
    observation["subject"]["reference"] = "Patient?identifier=urn:oid:2.999.1|A,B"
    assert clinic.post("/v1/fhir", **observation).status_code == 422


def test_the_page_leads_a_scan_to_its_exam_and_a_table_to_its_outcomes(clinic):
    browser, csrf = clinic.browser()

    def page_after(file):
        send = partial(browser.post, "/ui/upload", files={"file": ("f", file)})
        answer = send(data={"csrf": csrf})
        if previewed := re.search(r'name="accepted" value="(\w+)"', answer.text):
            answer = send(data={"csrf": csrf, "accepted": previewed[1]})
        clinic.work()
        return browser.get(answer.headers["location"]).text

    assert "RNFL thickness along the circle" in page_after(exports.circle())
    outcomes = page_after(zipped({"<b>.csv": table(1) + "P,OU,2024-03-05,9"}))
    assert all(words in outcomes for words in ("1 new", "1 refused", "&lt;b&gt;.csv", "OD or OS"))


def test_a_long_title_or_path_is_not_repeated_whole_for_every_bad_row(clinic):
    rows = "".join(f"P,OD,2020-03-05,bad {n}\n" for n in range(500))
    file = HEADER.replace("rnfl_g_um", "rnfl_g_um" + "_" * 40_000) + rows
    nested = zipped({"a" * 290 + ".zip": zipped({"b" * 290 + ".csv": file})})
    for sent in (file, nested):
        answer = post(clinic, sent)
        assert (answer.json()["counts"]["refused"], len(answer.content) < 400_000) == (500, True)


def test_a_manifest_stores_a_file_once_however_often_it_lists_it(clinic):
    rows = "".join(f"a.npy,P{n},OD,2020-03-05\n" for n in range(30))
    archive = zipped({"list.csv": "file,patient_id,eye,acquired_at\n" + rows, "a.npy": scan_file()})
    report = clinic.imported(archive, **SCAN_FIELDS)
    assert (report["counts"]["created"], report["counts"]["refused"]) == (1, 29)
    assert "listed already" in report["rows"][-1]["faults"][0]["detail"]


@pytest.mark.parametrize(
    ("manifest", "unused"),
    [("file,MRN,Eye,Notes\nm.npy,A,R,x", ["Notes"]), ("file,MRN,Eye,Date\nm.npy,A,R,", []),
     ("file,eye\nm.npy,R", [])],
)  # fmt: skip
def test_a_manifest_takes_the_forms_date_and_its_other_columns_are_named(clinic, manifest, unused):
    file = zipped({"list.csv": manifest, "m.npy": scan_file()})
    report = clinic.imported(file, patient_id="A", acquired_at="2022-04-03", **SCAN_FIELDS)
    (row,) = report["rows"]
    assert (row["acquired_at"][:10], report["ignored_columns"]) == ("2022-04-03", unused)
    assert report["encoding"] == "utf-8"


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("José Muñoz", "windows-1252"), ("Jürgen Weiß", "windows-1252"),
     ("Jiří Dvořák", "windows-1250"), ("Łukasz Wałęsa", "windows-1250"),
     ("Ольга Смирнова", "windows-1251"), ("Jiří Muñoz", "utf-8"), ("Ольга Weiß", "utf-16")],
)  # fmt: skip
def test_a_name_keeps_its_letters_and_the_answer_names_the_encoding(clinic, name, encoding):
    file = f"MRN,Name,Date,Eye,IOP\nA,{name},2024-03-05,R,14\n".encode(encoding)
    assert clinic.imported(file)["encoding"] == encoding
    assert name in clinic.get("/v1/patients/A").json().values()
