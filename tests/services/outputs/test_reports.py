import io
from urllib.parse import quote
from uuid import UUID

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from pypdf import PdfReader

from app.analysis.simulation.measurements import simulated_field, simulated_rnfl
from app.analysis.simulation.visits import Notch
from app.domain.eye import Eye
from app.reports import figures
from app.services.access import keys
from app.services.outputs import views
from tests.samples import npy, small_scan, visit_maps


def text_of(response):
    (page,) = PdfReader(io.BytesIO(response.content)).pages
    # pypdf reads the two-byte codes of a CJK font as two characters, the first of them null.
    return " ".join(page.extract_text().replace("\0", "").split())


def pixels(drawn):
    """Without lines and words, which are black wherever they move to."""
    for axes in drawn.axes:
        for mark in (*axes.lines, *axes.texts):
            mark.set_alpha(0)
    canvas = FigureCanvasAgg(drawn)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[::-1, :, :3].astype(float)


def clock_degrees(axes, x, y):
    """On the page: 0 is to the right, and 90 is up."""
    centre_x, centre_y = axes.transData.transform((0, 0))
    return np.degrees(np.arctan2(y - centre_y, x - centre_x)) % 360


def darkened(name, before, after):
    """For each round panel: where the page has darkened most, and where its T stands."""
    plain, marked = (figures.draw(name, each) for each in (before, after))
    darker = np.maximum(pixels(plain) - pixels(marked), 0).sum(axis=2) ** 3
    y, x = np.indices(darker.shape)
    for axes in marked.axes:
        for letter in (text for text in axes.texts if text.get_text() == "T"):
            box = axes.bbox
            weight = darker * (x > box.x0) * (x < box.x1) * (y > box.y0) * (y < box.y1)
            middle = (np.average(each, weights=weight) for each in (x, y))
            place = axes.transData.transform(letter.get_position())
            yield clock_degrees(axes, *middle), round(clock_degrees(axes, *place)) % 360


@pytest.mark.parametrize("eye", Eye)
def test_a_temporal_inferior_notch_shows_there_in_every_figure(clinic, eye):
    """A right eye's fundus has its temporal side at the left, and its field the nasal side."""
    caller, exams = keys.authenticate(clinic.context.db, clinic.key), {}
    for patient_id, loss in {"plain": 0, "notched": 1}.items():
        filing, rng = {"patient_id": patient_id, "eye": eye}, np.random.default_rng(0)
        clinic.follow(visit_maps(loss * np.linspace(0, 250, 5), eye=eye, degrees=292), **filing)
        scan = Notch(292, 0.7).cut(small_scan(0.3, eye=eye), 200 * loss)
        found = [
            clinic.scored(npy(scan.heights_um), **filing | {"patient_id": f"one {patient_id}"})
        ]
        found += [clinic.measured(**filing, **simulated_rnfl(0.7 * loss, rng))]
        for n in range(5):
            field = simulated_field(0.2 * n * loss, rng) | {
                "orientation": "as_tested",
                "values": {},
            }
            field["points"] = [
                p | {"x_deg": p["x_deg"] * (1 if eye is Eye.OD else -1)} for p in field["points"]
            ]
            last = clinic.measured(**filing, **field, age_years=60, acquired_at=f"201{n}-01-01")
        each = [views.of_exam(clinic.context, caller, UUID(e["id"])) for e in (*found, last)]
        each.append(views.of_eye(clinic.context, caller, patient_id, eye))
        exams[patient_id] = {name: one for one in each for name in one.figures}

    def panels(name):
        return list(darkened(name, exams["plain"][name], exams["notched"][name]))

    low, high, temporal = (225, 270, 180) if eye is Eye.OD else (270, 315, 0)
    for name in ("disc", "departure", "residual", "rnfl", "change"):
        ((degrees, letter),) = panels(name)
        assert (low < degrees < high, letter) == (True, temporal), (name, degrees)
    (disc, _) = figures.draw("disc", exams["notched"]["disc"]).axes
    label = next(text for text in disc.texts if text.get_text() == "TI")
    widest = max(disc.lines[1::2], key=lambda arc: np.hypot(*arc.get_xydata()[10]))
    for place in (label.get_position(), widest.get_xydata()[10]):
        assert low < clock_degrees(disc, *disc.transData.transform(place)) < high
    low, high, temporal = (90, 180, 0) if eye is Eye.OD else (0, 90, 180)
    found = panels("field") + panels("field-change")
    assert [(low < degrees < high, letter) for degrees, letter in found] == [(True, temporal)] * 4

    cuts = zip(*(figures.draw("sections", exams[k]["sections"]).axes for k in exams), strict=True)
    deepest = []
    for plain, marked in list(cuts)[1:]:
        x = marked.lines[0].get_xdata()[
            np.argmin(marked.lines[0].get_ydata() - plain.lines[0].get_ydata())
        ]
        ticks = marked.get_xticklabels()
        deepest.append(
            [t.get_text() for t in sorted(ticks, key=lambda t: abs(t.get_position()[0] - x))][:2]
        )
    assert deepest == [["I", "S"], ["I", "T"]]
    for name, found in exams["notched"].items():
        base = (
            f"/v1/exams/{found.exam.id}"
            if name in figures.OF_EXAM
            else f"/v1/patients/notched/eyes/{eye}"
        )
        assert clinic.get(f"{base}/figures/{name}.png").content.startswith(b"\x89PNG")
    assert exams["notched"].keys() == (figures.OF_EXAM | figures.OF_EYE).keys() - {
        "scan",
        "profile",
    }


def test_a_field_is_shown_everywhere_with_its_reliability_and_the_perimeters_indices(clinic):
    field = simulated_field(0.6, np.random.default_rng(0)) | {
        "values": {"md_db": -4.4, "psd_db": 7.7, "vfi_percent": 81},
        "device_hemifield": "borderline", "false_positive_rate": 0.03, "age_years": 60,
    }  # fmt: skip
    exam = clinic.measured(**field)
    ours, eye = exam["visual_field"], f"/v1/patients/{exam['patient_id']}/eyes/OD"
    told = [
        f"VFI {ours['vfi_percent']:.0f}%, hemifield test outside normal limits",
        "MD -4.4 dB, PSD 7.7 dB, VFI 81%, hemifield test borderline",
        "Reliable: false positives 3%",
    ]
    texts = [text_of(clinic.get(f"{at}/report.pdf")) for at in (f"/v1/exams/{exam['id']}", eye)]
    texts += [clinic.page(f"/ui/{at}") for at in (f"exams/{exam['id']}", "patients/A-1042")]
    assert [[each in text for each in told] for text in texts] == [[True] * 3] * 4


def test_an_exams_page_starts_with_the_finding_and_names_all_that_it_rests_on(clinic):
    text = text_of(clinic.get(f"/v1/exams/{clinic.scored()['id']}/report.pdf"))
    parts = [
        "Right eye",
        "Outside normal limits",
        "not validated",
        "Quality: good",
        "Cup radius",
        "Bayesian network",
        "disc-zernike",
    ]
    places = [text.index(part) for part in parts]
    assert places == sorted(places)
    assert "not a cleared medical device" in text


def test_an_unusable_scan_gets_no_number_and_is_shown_as_it_was_sent(clinic):
    exam = clinic.scored(npy(np.full((64, 64), np.nan)))
    text = text_of(clinic.get(f"/v1/exams/{exam['id']}/report.pdf"))
    assert "not a normal result" in text
    assert "probability" not in text
    statuses = [
        clinic.get(f"/v1/exams/{exam['id']}/figures/{n}.png").status_code for n in ("scan", "disc")
    ]
    assert statuses == [200, 404]


@pytest.mark.parametrize(
    ("patient_id", "printed"),
    [
        ("Żó/Ж <b>**x** {nb} $1$", None),
        ("山田-홍길동", None),
        ("W" * 128, "W" * 40),
        ("a\U00013000", "a[U+13000]"),
    ],
)
def test_a_patients_id_prints_as_typed_and_stays_out_of_the_file_name(clinic, patient_id, printed):
    clinic.measured(patient_id=patient_id, device="$\\x$")
    response = clinic.get(f"/v1/patients/{quote(patient_id)}/eyes/OD/report.pdf")
    assert (printed or patient_id) in text_of(response)
    assert response.headers["content-disposition"] == 'inline; filename="history-OD.pdf"'


def test_the_date_is_the_clinics(clinic):
    clinic.request("PATCH", "/v1/clinic", json={"timezone": "Asia/Tokyo"})
    assert "5 Mar 2024" in text_of(clinic.get(f"/v1/exams/{clinic.measured()['id']}/report.pdf"))
