"""The tables of a research export, and the dictionary that describes them.

No text that a user wrote goes out. It becomes a pseudonym, or the known words that it holds.
"""

import re
from collections.abc import Iterable

DICTIONARY: dict[str, dict[str, str]] = {
    "patients": {
        "patient": "A pseudonym, the same in every export of this clinic and study.",
        "sex": "female, male, other or unknown.",
    },
    "eyes": {
        "patient": "As in patients.csv.",
        "eye": "OD (right) or OS (left).",
        "progression": "too_few_exams, no_change_detected, possible or likely; empty if pending.",
        "target_iop_mmhg": "The present target pressure.",
    },
    "exams": {
        "exam": "A pseudonym.",
        "patient": "As in patients.csv.",
        "eye": "OD or OS.",
        "day": "The date, moved back by 31 to 330 days: the same for all of a patient's dates.",
        "age_years": "At the exam. Any age over 89 is 90, and that patient's others are blank.",
        "kind": "The kind of exam.",
        "device": "A pseudonym.",
        "operator": "A pseudonym.",
        "manufacturer": "The known words in it, or else a pseudonym.",
        "strategy": "Of a field: the known words in it, or else a pseudonym.",
        "method": "Of a pressure: the known words in it, or else a pseudonym.",
        "stimulus_size": "Of a field: I to V.",
        "grid": "Of a field.",
        "label": "The clinic's diagnosis: healthy or glaucoma.",
        "category": "Papilla's result. Empty if it has none.",
        "probability": "Papilla's probability of glaucoma, at even prior odds.",
        "model": "The version of the model that gave it.",
        "quality": "good, suspect or unusable.",
        "quality_findings": "Their codes, with spaces between.",
        "excluded": "Whether a reviewer has excluded it.",
        "noisy": "Whether it is left out of trends.",
        "baseline": "Whether it starts a new series.",
        "map": "A NumPy file of heights in um, laid out as the fundus is seen. NaN is missing.",
        "pixel_x_um": "The width of the map's pixels.",
        "pixel_y_um": "Their height.",
    },
    "values": {
        "exam": "As in exams.csv.",
        "source": "device, for a value as it was sent or corrected; or papilla.",
        "name": "See value_names.csv. Clock hours are in right-eye layout.",
        "value": "In the unit that value_names.csv gives.",
    },
    "value_names": {"name": "As in values.csv.", "meaning": "In words.", "unit": "If it has one."},
    "field_points": {
        "exam": "As in exams.csv.",
        "x_deg": "Positive is temporal, in either eye.",
        "y_deg": "Positive is superior.",
        "db": "The threshold, with 0 dB at 10,000 asb for a white stimulus. -2 is not seen.",
        "total_db": "The total deviation, by Papilla's norms.",
        "pattern_db": "The pattern deviation.",
    },
    "rnfl_profiles": {
        "exam": "As in exams.csv.",
        "degrees": "From temporal (0) through superior (90).",
        "um": "The thickness. Empty where it was not traced.",
    },
    "losses": {
        "patient": "As in patients.csv.",
        "eye": "OD or OS.",
        "measure": "What shows the loss.",
        "where": "g for the whole, a sector of the disc, or a hemifield.",
        "status": "possible or likely.",
        "course": "trend or step.",
        "since": "A moved date.",
        "until": "A moved date.",
        "change": "Between them, in unit.",
        "per_year": "The rate, in unit a year.",
        "low": "Of the rate's 95% interval.",
        "high": "Of the rate's 95% interval.",
        "unit": "Of change.",
    },
    "treatments": {
        "patient": "As in patients.csv.",
        "eye": "OD or OS.",
        "kind": "medication, laser or surgery.",
        "name": "The known drugs or procedures in its name, or else a pseudonym.",
        "started_on": "A moved date.",
        "ended_on": "A moved date. Empty if it has not ended.",
    },
}  # fmt: skip

MAKERS = "heidelberg zeiss topcon nidek optovue canon haag-streit medmont oculus centervue icare"
STRATEGIES = (
    "sita standard fast faster full threshold fastpac dynamic top zest zata swap fdt screening"
)
METHODS = "goldmann applanation icare rebound perkins tonopen tono-pen non-contact pascal ora"
TREATMENTS = """
    latanoprost travoprost bimatoprost tafluprost latanoprostene omidenepag timolol betaxolol
    levobunolol carteolol brimonidine apraclonidine dorzolamide brinzolamide acetazolamide
    methazolamide pilocarpine netarsudil ripasudil xalatan lumigan travatan cosopt combigan azarga
    simbrinza ganfort alphagan trabeculoplasty slt alt iridotomy iridoplasty cyclophotocoagulation
    cyclodiode trabeculectomy trabeculotomy goniotomy canaloplasty sclerectomy tube istent hydrus
    xen preserflo needling phacoemulsification cataract mitomycin
"""


def known_words(text: str, vocabulary: str) -> Iterable[str]:
    """In the vocabulary's order, so that nothing of the text itself shows."""
    found = set(re.findall(r"[a-z]+", text.casefold())) | set(text.casefold().split())
    return (word for word in vocabulary.split() if word in found)
