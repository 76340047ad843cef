import contextlib
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import encaps, uid

from app.domain.errors import InvalidInput
from app.formats.dicom.instances import read_grid, read_instance
from app.services.intake.uploads import read_local
from tests.dicoms import (
    HEIGHTS,
    code,
    item,
    mapping,
    parametric_map,
    perimetry,
    saved,
    thickness_map,
)


def fields(dataset):
    return read_instance(saved(dataset)).fields


@pytest.mark.parametrize(
    "syntax", [None, uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian]
)
def test_stored_values_are_mapped_and_those_outside_the_range_are_missing(syntax):
    heights = np.where(np.eye(*HEIGHTS.shape), np.nan, HEIGHTS)
    np.testing.assert_array_equal(read_grid(saved(thickness_map(heights), syntax), None), heights)


def test_a_lookup_table_starts_at_the_first_value_mapped():
    table = item(
        RealWorldValueLUTData=[10.0, 20.0, 40.0], RealWorldValueFirstValueMapped=4002,
        RealWorldValueLastValueMapped=4004, MeasurementUnitsCodeSequence=code("um"),
    )  # fmt: skip
    for name in ("RealWorldValueFirstValueMapped", "RealWorldValueLastValueMapped"):
        table[name].VR = "US"
    stored = np.resize([0.5, 1, 1.5, 2], (32, 32))
    grid = read_grid(saved(thickness_map(stored, RealWorldValueMappingSequence=[table])), None)
    np.testing.assert_array_equal(grid[0, :4], [np.nan, 10, 20, 40])


def test_a_compressed_copy_is_the_same_instance():
    dataset = thickness_map()
    plain = read_instance(saved(dataset))
    dataset.compress(uid.RLELossless, generate_instance_uid=False)
    assert read_instance(saved(dataset)) == plain


def test_row_spacing_comes_first():
    found = fields(thickness_map(pixel_mm=(0.04, 0.05), ImageLaterality="L"))
    assert (found["pixel_y_um"], found["pixel_x_um"], found["eye"]) == (40, 50, "OS")


def test_a_parametric_map_is_read_from_its_functional_groups_and_dated_by_its_study():
    dataset = parametric_map()
    np.testing.assert_allclose(read_grid(saved(dataset), None), HEIGHTS / 1000)
    expected = {
        "unit": "mm",
        "eye": "OD",
        "pixel_x_um": 45,
        "acquired_at": datetime.fromisoformat("2024-03-05"),
    }
    assert fields(dataset).items() >= expected.items()


@pytest.mark.parametrize(
    ("elements", "expected"),
    [
        ({}, "2024-03-05T09:30:00"),
        ({"TimezoneOffsetFromUTC": "-0500"}, "2024-03-05T09:30:00-05:00"),
        (
            {"AcquisitionDateTime": "202403052330+0930", "TimezoneOffsetFromUTC": "-0500"},
            "2024-03-05T23:30:00+09:30",
        ),
        (
            {"AcquisitionDateTime": "", "StudyDate": "20240306", "StudyTime": "0815"},
            "2024-03-06T08:15:00",
        ),
    ],
)
def test_the_time_and_its_zone(elements, expected):
    assert fields(thickness_map(**elements))["acquired_at"].isoformat() == expected


@pytest.mark.parametrize(
    ("elements", "name"),
    [
        ({"OphthalmicThicknessMapTypeCodeSequence": code("111931")}, "deviation map"),
        ({"OphthalmicThicknessMapTypeCodeSequence": code("111932")}, "deviation map"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "RETINAL_THICK"]}, "thickness map"),
        ({"LossyImageCompression": "01"}, "lossy"),
        ({"RealWorldValueMappingSequence": mapping(unit="1")}, "um or mm"),
        ({"ImageLaterality": "B"}, "one eye"),
        ({"Laterality": "L"}, "one eye"),
        ({"PatientOrientation": ["R", "F"]}, "mirrored"),
        ({"NumberOfFrames": 2}, "several frames"),
        ({"Rows": 60000, "Columns": 60000}, "each side"),
        ({"SOPClassUID": uid.CTImageStorage}, "CT Image Storage"),
    ],
)
def test_what_is_not_heights_is_refused_by_name(elements, name):
    with pytest.raises(InvalidInput, match=name):
        fields(thickness_map(**elements))


def test_a_lossy_syntax_and_a_parametric_map_of_thickness_are_refused():
    jpeg = thickness_map(PixelData=encaps.encapsulate([b"\xff\xd8"]))
    with pytest.raises(InvalidInput, match="lossy"):
        read_instance(saved(jpeg, uid.JPEGExtended12Bit))
    definition = [item(ConceptCodeSequence=code("1", "Retinal thickness"))]
    with pytest.raises(InvalidInput, match="thickness map"):
        fields(parametric_map(QuantityDefinitionSequence=definition))


def test_perimetry():
    found = fields(perimetry())
    assert (found["eye"], found["orientation"], found["age_years"]) == ("OS", "as_tested", 60)
    assert (found["false_positive_rate"], found["stimulus_size"]) == (0.03, "III")
    assert (found["strategy"], found["values"]) == ("SITA Fast", {"md_db": -7.5})
    assert {"x_deg": 27, "y_deg": 3, "db": -2} in found["points"]


SOUND = [saved(each) for each in (thickness_map(), parametric_map(), perimetry())]


@given(st.sampled_from(SOUND), st.integers(132, 1500), st.binary(min_size=1, max_size=4))
def test_a_damaged_file_is_read_or_refused_by_name(data, place, junk):
    for damaged in (data[:place], data[:place] + junk + data[place + len(junk) :]):
        with contextlib.suppress(InvalidInput):
            assert len(read_instance(damaged).sha256) == 64


def test_a_makers_own_strategy_and_an_estimate_that_could_not_be_made():
    dataset = perimetry(false_positives=-100.0)
    dataset.PerformedProtocolCodeSequence = code("111800") + code("OPVTS101")
    dataset.StimulusColorCodeSequence = code("405738005")
    assert (fields(dataset)["strategy"], "false_positive_rate" in fields(dataset)) == (
        "OPVTS101 SWAP",
        False,
    )


def test_a_file_on_disk_supplies_its_fields_and_is_not_overruled(tmp_path):
    (path := tmp_path / "map.dcm").write_bytes(saved(parametric_map()))
    np.testing.assert_allclose(read_local(path, {"positive": "anterior"})[0].heights_um, HEIGHTS)
    for wrong in ({"eye": "OS"}, {"unit": "um"}):
        with pytest.raises(InvalidInput, match="contradicts the file"):
            read_local(path, {"positive": "anterior", **wrong})
