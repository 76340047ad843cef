import pytest

from app.triage.causes import causes_in
from tests.triage.patients import NASAL, TEMPORAL, UPPER, arcuate

NEUROLOGICAL = "urgent", "neurological_pattern"
PATTERNS = {
    "on the right in both eyes": (26 * TEMPORAL, 26 * NASAL),
    "on the left in both eyes": (19 * (NASAL & ~UPPER), 19 * (TEMPORAL & ~UPPER)),
    "temporal in both eyes": (13 * (TEMPORAL & UPPER), 16 * (TEMPORAL & UPPER)),
}


@pytest.mark.parametrize("earlier_visits", [0, 3])
@pytest.mark.parametrize("where", PATTERNS)
def test_a_new_loss_at_the_midline_of_both_eyes_asks_for_imaging(patient, where, earlier_visits):
    for _ in range(earlier_visits):
        patient.fields(0, 0)
        patient.later()
    patient.fields(*PATTERNS[where])
    assert patient.first("OD") == patient.first("OS") == NEUROLOGICAL
    tone, headline, said = patient.glance()
    assert (tone, headline) == ("bad", "Urgent: Neurological pattern: possible stroke or tumour")
    assert where in said["To do"]
    assert "brain imaging" in said["To do"]
    assert len(patient.clinic.events("eye.urgent")) == 2


@pytest.mark.parametrize(
    "losses",
    [
        (arcuate(22), arcuate(18)),
        (25 * UPPER, 25 * ~UPPER),
        (18 * (NASAL & UPPER), 18 * (NASAL & UPPER)),
        (18 * (NASAL & UPPER), 0),
        (9, 9),
    ],
    ids=["arcuate", "altitudinal", "nasal in both", "nasal in one", "diffuse"],
)
def test_glaucomas_own_shapes_are_not_neurological(patient, losses):
    patient.fields(*losses)
    assert "outside_normal_limits" in patient.entry()["concerns"]
    assert "neurological_pattern" not in patient.entry()["concerns"]


def test_the_fellows_field_decides_when_it_arrives_days_later(patient):
    patient.field(15 * (NASAL & UPPER))
    assert patient.first()[1] == "outside_normal_limits"
    patient.later(10).field(15 * (TEMPORAL & UPPER), eye="OS")
    assert patient.first() == NEUROLOGICAL


def test_a_temporal_half_counts_in_one_eye_alone(patient):
    patient.fields(21 * TEMPORAL, 0)
    assert (patient.first("OD"), patient.is_open("OS")) == (NEUROLOGICAL, False)


def test_a_known_stroke_is_not_urgent_again_until_its_loss_grows(patient):
    quadrant = 24 * (TEMPORAL & UPPER), 24 * (NASAL & UPPER)
    patient.state(other_disease="Left occipital stroke, 2009")
    for _ in range(3):
        patient.later().fields(*quadrant)
        assert "urgent" not in (patient.first("OD")[0], patient.first("OS")[0])
    assert "Known neurological pattern" in patient.glance()[2]["Noted"]
    patient.later().fields(24 * TEMPORAL, 24 * NASAL)
    assert patient.first() == NEUROLOGICAL


def test_an_old_stroke_on_record_does_not_explain_a_loss_that_comes_after_normal_fields(patient):
    patient.state(other_disease="Stroke in 2001")
    patient.later(1).fields(0, 0)
    patient.later().fields(23 * NASAL, 23 * TEMPORAL)
    assert patient.first() == NEUROLOGICAL


@pytest.mark.parametrize(
    ("text", "left_db", "is_explained"),
    [
        ("Stroke, June 2015", 22 * NASAL, True),
        ("Stroke in 2009, full recovery", 22 * NASAL, False),
        ("Stroke, June 2015", 22 * TEMPORAL, False),
        ("Pituitary adenoma", 22 * TEMPORAL, True),
    ],
)
def test_a_cause_must_fit_the_losss_date_and_place(patient, text, left_db, is_explained):
    patient.fields(0, 0)
    patient.later().fields(22 * TEMPORAL, left_db)
    patient.later(1).state(other_disease=text)
    assert (patient.first() != NEUROLOGICAL) is is_explained


def test_a_temporal_quadrant_beside_a_blind_eye_points_to_the_chiasm(patient):
    patient.acuity(2.7, eye="OS")
    patient.field(21 * (TEMPORAL & UPPER))
    assert patient.first() == NEUROLOGICAL
    assert "set a diagnosis" not in patient.glance()[2]["To do"]


def test_the_repeat_of_a_reviewed_stroke_is_no_progression_of_glaucoma(patient):
    for loss_db in (0, 0, 0, 26):
        patient.later().fields(loss_db * TEMPORAL, loss_db * NASAL)
    patient.review()
    for _ in range(2):
        patient.later(20).fields(26 * TEMPORAL, 26 * NASAL)
        assert not patient.is_open()


def test_a_reviewed_pattern_stays_closed_while_it_is_unchanged(patient):
    patient.fields(27 * TEMPORAL, 27 * TEMPORAL)
    patient.review()
    patient.later().fields(27 * TEMPORAL, 27 * TEMPORAL)
    assert (patient.is_open("OD"), patient.is_open("OS")) == (False, True)


def test_a_pattern_from_an_archive_asks_for_its_cause_and_is_not_urgent(patient, clinic):
    clinic.wait_until("2016-03-01")
    for _ in range(3):
        patient.fields(25 * TEMPORAL, 25 * NASAL)
        patient.later()
    assert patient.first() == ("routine", "neurological_pattern")


@pytest.mark.parametrize(
    ("text", "is_a_cause"),
    [
        ("Diabetes. CVA 2011", True),
        ("Pituitary adenoma, resected", True),
        ("Left PCA infarct 2015", True),
        ("Old stroke with no weakness", True),
        ("Awaiting MRI brain", False),
        ("Denies stroke", False),
        ("Heat stroke", False),
        ("Stroke prevention with warfarin", False),
        ("No history of stroke", False),
        ("?pituitary", False),
        ("Mother had a stroke", False),
        ("Macular degeneration", False),
    ],
)
def test_only_an_established_disease_of_the_brain_explains_a_pattern(text, is_a_cause):
    assert bool(causes_in(text)) is is_a_cause
