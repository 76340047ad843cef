"""The LOINC, SNOMED and local codes that Papilla reads and writes in FHIR."""

from typing import Any

from app.domain.eye import Eye

Json = dict[str, Any]

LOINC, SNOMED, UCUM = "http://loinc.org", "http://snomed.info/sct", "http://unitsofmeasure.org"
LOCAL = "urn:papilla:codes"

EYES = {Eye.OD: "1290032005", Eye.OS: "1290031003"}
SIDES = {
    **dict.fromkeys((EYES[Eye.OD], "18944008", "24028007", "362502000", "1290043002"), Eye.OD),
    **dict.fromkeys((EYES[Eye.OS], "8966001", "7771000", "362503005", "1290041000"), Eye.OS),
}
"""The eye that each SNOMED code names, as a body structure or as the qualifier right or left."""
PRESSURES: dict[str, tuple[str, Eye | None]] = {
    "79892-6": ("iop_mmhg", Eye.OD), "79893-4": ("iop_mmhg", Eye.OS), "56844-4": ("iop_mmhg", None),
}  # fmt: skip
OUR_NORMS = "papilla_norms"

OTHER_REPORT = "78573-3"
INDICES = {"md_db": "422859007", "psd_db": "421362004", "iop_mmhg": "41633001"}
UNITS = {"µm": "um", "mm²": "mm2", "mm³": "mm3", "mmHg": "mm[Hg]", "": "1"}
"""The UCUM code for each of Papilla's units that is spelt differently in UCUM."""

_REGIONS = {
    "g": "86301-9 86290-4", "quadrant_i": "86283-9 86288-8", "ti": "86287-0 86289-6",
    "n": "86284-7 86279-7", "ni": "86282-1 86272-2", "ns": "86280-5 86281-3",
    "quadrant_s": "86276-3 86277-1", "t": "86273-0 86278-9", "ts": "86274-8 86275-5",
    "clock_1": "86305-0 86293-8", "clock_2": "86306-8 86294-6", "clock_3": "86307-6 86295-3",
    "clock_4": "86308-4 86296-1", "clock_5": "86309-2 86297-9", "clock_6": "86310-0 86298-7",
    "clock_7": "86311-8 86299-5", "clock_8": "86312-6 86300-1", "clock_9": "86313-4 86286-2",
    "clock_10": "86314-2 86302-7", "clock_11": "86315-9 86303-5", "clock_12": "86304-3 86292-0",
}  # fmt: skip
RNFL = {
    code: (f"rnfl_{region}_um", eye)
    for region, pair in _REGIONS.items()
    for code, eye in zip(pair.split(), (Eye.OD, Eye.OS), strict=True)
}
"""The RNFL value and the eye that each LOINC code names.

A nasal or temporal code may mean either a sector or a quadrant.
"""
_RNFL_CODES = {meaning: code for code, meaning in RNFL.items()}


def concept(text: str, *codings: tuple[str, str | None]) -> Json:
    return {"coding": [{"system": s, "code": code} for s, code in codings if code], "text": text}


def local(code: str, text: str) -> Json:
    return concept(text, (LOCAL, code))


def of_value(name: str, eye: Eye, text: str) -> Json:
    plain = name.replace("quadrant_t", "t").replace("quadrant_n", "n")
    loinc = _RNFL_CODES.get((plain, eye))
    return concept(text, (LOINC, loinc), (SNOMED, INDICES.get(name)), (LOCAL, name))


def method(is_ours: bool) -> Json:
    """A FHIR method code that says whether Papilla or the perimeter computed an MD, PSD or VFI."""
    if is_ours:
        return local(OUR_NORMS, "Computed by Papilla from the thresholds, with its own norms")
    return local("device_norms", "As the device reported it, with its maker's norms")


def quantity(value: float, unit: str) -> Json:
    return {"value": value, "unit": unit or "1", "system": UCUM, "code": UNITS.get(unit, unit)}
