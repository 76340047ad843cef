import pytest

from app.analysis import kinds
from app.analysis.assessing import Models
from app.analysis.progression.readings.measures import MEAN_DEVIATION
from app.domain.errors import InvalidInput
from app.services.models import bundles

FILING = {"kind": "visual_field", "patient_id": "A", "eye": "OS", "acquired_at": "2024-03-05"}


def field(md_db=None, psd_db=None, vfi_percent=None, **stated):
    values = {"md_db": md_db, "psd_db": psd_db, "vfi_percent": vfi_percent}
    return kinds.measurement(FILING | {"values": values} | stated)


def assessed(*indices, **stated):
    return field(*indices, **stated).assess(Models([], bundles.shipped_of_kind))


@pytest.mark.parametrize(
    ("indices", "hemifield", "category", "stage"),
    [
        ((-0.5,), None, "cannot_assess", None),
        ((-0.5, None, 100), None, "cannot_assess", None),
        ((-0.5, 1.5), None, "within_normal_limits", "none"),
        ((-0.5,), "within_normal_limits", "within_normal_limits", "none"),
        ((-0.5, 1.5), "borderline", "borderline", None),
        ((-0.5, 1.5, 80), None, "borderline", None),
        ((-0.5, 2.5), None, "borderline", None),
        ((-3,), None, "borderline", None),
        ((-0.5, 4), "within_normal_limits", "outside_normal_limits", "early"),
        ((-0.5, 1.5), "outside_normal_limits", "outside_normal_limits", "early"),
        ((-5,), None, "outside_normal_limits", "early"),
        ((-8, 1.5), None, "outside_normal_limits", "moderate"),
        ((-13,), None, "outside_normal_limits", "severe"),
    ],
)
def test_indices_give_a_category_and_a_good_md_alone_does_not_reassure(
    indices, hemifield, category, stage
):
    found = assessed(*indices, device_hemifield=hemifield)
    analysis = found.details["visual_field"]
    assert (found.assessment.category, analysis.stage) == (category, stage)
    assert (analysis.grid, analysis.points, analysis.md_db) == ("indices", [], indices[0])


@pytest.mark.parametrize("md_db", [3.5, 8, 25])
def test_a_positive_mean_defect_is_not_read_as_a_good_field(md_db):
    found = assessed(md_db, 1.5)
    (finding,) = found.quality.findings
    assert (finding.code, found.assessment.category) == ("implausible_value", "cannot_assess")
    assert "mean defect" in finding.detail


def test_unreliable_indices_are_not_judged():
    found = assessed(-8, false_positive_rate=0.3)
    assert [each.code for each in found.quality.findings] == ["unreliable"]
    assert found.details["visual_field"].md_db is None


def test_another_method_is_judged_only_for_gross_loss_and_followed_apart():
    assert assessed(-4, 1.5, strategy="SWAP").assessment.category == "cannot_assess"
    assert assessed(-9, stimulus_size="V").assessment.category == "outside_normal_limits"
    tests = (field(-4, strategy=name).followed()[MEAN_DEVIATION].test for name in ("SWAP", "SITA"))
    assert [*tests] == [("III", "SWAP"), ("III",)]


def test_a_field_without_points_needs_an_md():
    with pytest.raises(InvalidInput, match="needs md_db"):
        field(psd_db=2)
