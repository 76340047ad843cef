"""The CSV tables of a research export, with the description of each column.

Free text is never exported as typed. The export gives either a pseudonym, or only those words that
are on a fixed list, such as drug names.
"""

import re
from collections.abc import Iterable

_PATIENT = {"patient": "The patient's pseudonym, as in patients.csv."}
_EYE = _PATIENT | {"eye": "The eye: OD (right) or OS (left)."}
_EXAM = {"exam": "The exam's pseudonym, as in exams.csv."}
DICTIONARY: dict[str, dict[str, str]] = {
    "patients": {
        "patient": "The patient's pseudonym. It is the same in every export for the same study.",
        "sex": "The patient's sex: female, male, other or unknown.",
    },
    "eyes": {
        **_EYE,
        "progression": "The eye's status: too_few_exams, no_change_detected, possible or likely. "
        "Empty while its exams are being analysed.",
        "target_iop_mmhg": "The eye's present target pressure, in mmHg.",
    },
    "exams": {
        "exam": "The exam's pseudonym.",
        **_EYE,
        "day": "The exam's date, shifted back by 31 to 330 days. The shift is the same for all of "
        "a patient's dates.",
        "age_years": "The patient's age at the exam. An age over 89 is given as 90. If a patient "
        "has an exam at 90 or over, the age is left empty on that patient's exams before 90.",
        "kind": "The kind of exam, such as oct or visual_field.",
        "device": "The pseudonym of the device that took the exam.",
        "operator": "The pseudonym of the person who took the exam.",
        "manufacturer": "The device's maker, or a pseudonym if it is not a well-known one.",
        "strategy": "A visual field's test strategy, or a pseudonym if it is not a well-known one.",
        "method": "The method of tonometry, or a pseudonym if it is not a well-known one.",
        "stimulus_size": "A visual field's Goldmann stimulus size, from I to V.",
        "grid": "A visual field's test pattern, such as 24-2.",
        "label": "The clinic's diagnosis: healthy or glaucoma.",
        "category": "Papilla's result, such as outside_normal_limits. Empty if there is none.",
        "probability": "Papilla's probability of glaucoma, assuming a prevalence of 50%.",
        "model": "The version of the model that scored the exam.",
        "quality": "The exam's quality: good, suspect or unusable.",
        "quality_findings": "The codes of the exam's quality faults, separated by spaces.",
        "excluded": "True if a reviewer has excluded the exam.",
        "noisy": "True if the exam is left out of the trends as unreliable.",
        "baseline": "True if the exam is a new baseline for judging progression.",
        "map": "The path of a disc scan's NumPy file of heights in um, laid out as the fundus is "
        "seen. NaN marks a missing pixel.",
        "pixel_x_um": "The width of a pixel of the disc scan, in um.",
        "pixel_y_um": "The height of a pixel of the disc scan, in um.",
    },
    "values": {
        **_EXAM,
        "source": "The value's source: 'device' if uploaded, or 'papilla' if computed by Papilla.",
        "name": "The value's name, as in value_names.csv. Clock hours are those of a right eye.",
        "value": "The measured value, in the unit that value_names.csv gives.",
    },
    "value_names": {
        "name": "The name of a measured value, as in values.csv.",
        "meaning": "What the value measures, in words.",
        "unit": "The value's unit. Empty if it has none.",
    },
    "field_points": {
        **_EXAM,
        "x_deg": "The test point's degrees from fixation, positive to the temporal side.",
        "y_deg": "The test point's degrees from fixation, positive upwards.",
        "db": "The threshold, with 0 dB at 10,000 asb for a white stimulus. -2 means not seen.",
        "total_db": "The point's total deviation in dB, from Papilla's normal values.",
        "pattern_db": "The point's pattern deviation in dB.",
    },
    "rnfl_profiles": {
        **_EXAM,
        "degrees": "The angle round the disc, from temporal (0) through superior (90).",
        "um": "The RNFL thickness in um. Empty where the device did not trace the layer.",
    },
    "losses": {
        **_EYE,
        "measure": "The measurement that shows the loss, such as rnfl.",
        "where": "Where the loss lies: g for global, a sector of the disc, or a hemifield.",
        "status": "The certainty of the loss: 'possible' if unconfirmed, or 'likely' if confirmed.",
        "course": "The loss's time course: 'trend' for a gradual loss, or 'step' for a sudden one.",
        "since": "The date on which the worsening began or first showed, shifted for privacy.",
        "until": "The date of the last visit that showed the worsening, shifted for privacy.",
        "change": "The total change in the measurement. The `unit` column gives its unit.",
        "per_year": "The rate of change each year, in the unit that the unit column gives.",
        "low": "The lower end of the 95% interval of the yearly rate.",
        "high": "The upper end of the 95% interval of the yearly rate.",
        "unit": "The unit of the `change` column. The rates are in this unit per year.",
    },
    "treatments": {
        **_EYE,
        "kind": "The kind of treatment: medication, laser or surgery.",
        "name": "The drug or procedure. A name that Papilla does not recognise is replaced by a "
        "code, since free text could identify the patient.",
        "started_on": "The day on which the treatment started, shifted for privacy.",
        "ended_on": "The day on which the treatment ended, shifted for privacy. Empty if ongoing.",
    },
}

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
    """The words of a fixed vocabulary that occur in a user's text.

    The words are returned in the vocabulary's order, to hide the order in which they were typed.
    """
    found = set(re.findall(r"[a-z]+", text.casefold())) | set(text.casefold().split())
    return (word for word in vocabulary.split() if word in found)
