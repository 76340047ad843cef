from tests.triage.patients import NASAL, TEMPORAL, arcuate


def indices(patient, md_db, psd_db=None, **fields):
    return patient.exam(kind="visual_field", values={"md_db": md_db, "psd_db": psd_db}, **fields)


def test_an_md_alone_shows_severe_loss_and_an_only_eye(patient):
    indices(patient, -14)
    indices(patient, -28, eye="OS")
    entry = patient.entry()
    assert (entry["md_db"], entry["grid"], entry["stage"]) == (-14, "indices", "severe")
    assert entry["priority"] in ("soon", "urgent")
    assert "the other has an MD of -28 dB" in str(patient.glance())


def test_an_md_that_falls_is_listed_as_a_loss(patient):
    indices(patient, -1)
    indices(patient.later(), -7)
    assert {"possible_progression", "large_drop"} & set(patient.entry()["concerns"])


def test_the_worklist_gives_the_rate_of_md(patient):
    patient.series(lambda md_db: indices(patient, md_db), [-1, -2.1, -2.9, -4, -5.1, -5.9, -7])
    assert -2.2 < patient.entry()["md_db_per_year"] < -1.8


def test_later_indices_do_not_end_a_neurological_pattern(patient):
    patient.fields(26 * TEMPORAL, 26 * NASAL)
    indices(patient.later(), -13)
    assert patient.first() == ("urgent", "neurological_pattern")


def test_later_indices_hide_no_defect_but_a_later_whole_field_replaces_them(patient):
    patient.field(arcuate(15))
    indices(patient.later(), -2, 1.5)
    assert "outside_normal_limits" in patient.entry()["concerns"]
    indices(other := patient.another("B"), -4)
    other.later().field()
    assert "outside_normal_limits" not in other.entry()["concerns"]


def test_of_one_days_fields_the_whole_one_gives_the_figures(patient):
    whole = patient.field()["visual_field"]
    indices(patient, -5)
    entry = patient.entry()
    assert (entry["md_db"], entry["grid"]) == (whole["md_db"], "24-2")
    assert "outside_normal_limits" in entry["concerns"]


def test_indices_of_reviewed_damage_are_news_only_if_they_are_worse(patient):
    md_db = patient.field(arcuate(28) + 2)["visual_field"]["md_db"]
    patient.review()
    indices(patient.later(), md_db, 9)
    assert not patient.is_open()
    indices(patient.later(), md_db - 4, 9)
    assert patient.is_open()
