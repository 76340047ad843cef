"""Turns the results of an exam, or an eye's progression, into FHIR resources."""

import re

from app.analysis.kinds.oct import mirrored
from app.domain.exam import Exam, Kind, Status
from app.domain.eye import Eye
from app.domain.history import KindStatus, Series
from app.domain.results import NOTICE, Category
from app.formats.fhir import codes
from app.formats.fhir.codes import Json
from app.formats.fhir.resources import WITHDRAWN, Report
from app.reports import course, glance, presenters, wording
from app.reports.measures import described
from app.reports.views import ExamView, EyeView

_INTERPRETATIONS = {Category.WITHIN_NORMAL_LIMITS: "N", Category.OUTSIDE_NORMAL_LIMITS: "A"}
_INDICES, _DEVICE_PREFIX = ("md_db", "psd_db", "vfi_percent"), "device_"
_INTERPRETATION = "http://terminology.hl7.org/CodeSystem/v3-ObservationInterpretation"


def status_of(exam: Exam, is_amended: bool | None) -> str:
    if exam.excluded:
        return WITHDRAWN
    if exam.status is not Status.DONE:
        return "cancelled" if exam.status.ended else "registered"
    if is_amended:
        return "amended"
    return "preliminary" if wording.is_unvalidated(exam) else "final"


def of_exam(report: Report, view: ExamView, pdf: bytes | None) -> list[Json]:
    """Returns the FHIR resources of one exam: its report, observations and risk assessment.

    The resources have no values if the exam is withdrawn or is waiting to be scored again.
    """
    exam, is_withdrawn = view.exam, report.status == WITHDRAWN
    words = [f"{wording.headline(exam)}.", *wording.explanation(exam), *wording.cautions(view)]
    words = [*glance.reasons_in_full(glance.triage_warnings(view)), *words]
    if exam.assessment and exam.assessment.model and not is_withdrawn:
        report.made_by(exam.assessment.model, wording.model(exam.assessment.model))
    if exam.assessment or is_withdrawn or report.issued:
        _results(report, exam, " ".join(words))
        for name, value in _values(view).items():
            _value(report, name, value, is_ours=exam.kind is Kind.VISUAL_FIELD)
    title = f"{wording.KINDS[exam.kind]}, {wording.EYES[report.eye]}"
    loinc = presenters.of(exam.kind).loinc_report
    code = codes.concept(title, (codes.LOINC, loinc), (codes.LOCAL, exam.kind))
    if is_withdrawn:
        is_theirs = exam.excluded and exam.patient_id == report.subject.number
        why = "was excluded by a reviewer" if is_theirs else "was filed under this patient in error"
        return report.conclude(code, f"This exam {why}.", None)
    return report.conclude(code, " ".join([*words, NOTICE]), pdf)


def of_history(report: Report, view: EyeView, pdf: bytes | None) -> list[Json]:
    """Returns the FHIR resources that describe an eye's progression and rates of change.

    An Observation that no longer has a value is still sent, so that the EHR clears the old value.
    """
    history, words = view.history, glance.in_one_paragraph(view)
    _progression(report, "progression", "Progression", history.progression, words)
    for kind in Kind:
        if presenters.of(kind).followed and any(exam.kind is kind for exam in history.exams):
            status = history.progression.by_kind.get(kind, KindStatus())
            heading = f"Progression: {wording.KINDS[kind]}"
            _progression(report, f"progression_{kind}", heading, status, words)
            for measure in presenters.of(kind).followed:
                _rate(report, measure, [s for s in history.series if s.followed == measure])
    title = f"Glaucoma progression, {wording.EYES[history.eye]}"
    code = codes.concept(title, (codes.LOINC, codes.OTHER_REPORT), (codes.LOCAL, "history"))
    return report.conclude(code, f"{words} {NOTICE}", pdf)


def _progression(report: Report, name: str, title: str, found: KindStatus, words: str) -> None:
    stated: Json = {}
    if found.p_value is not None or found.status.shows_loss:
        status = wording.PROGRESSIONS[found.status]
        stated["valueCodeableConcept"] = codes.local(found.status, status)
    if found.p_value is not None:
        code, p_value = codes.local("p_value", "p-value"), codes.quantity(found.p_value, "")
        stated["component"] = [{"code": code, "valueQuantity": p_value}]
    report.observe(name, codes.local(name, title), found.as_of, note=[{"text": words}], **stated)


def _rate(report: Report, measure: str, series: list[Series]) -> None:
    """Adds a FHIR Observation of a measurement's yearly change in the latest series of exams.

    The Observation has no value if there are too few exams, or if a floor effect hides change.
    """
    (label, unit), stated = described(measure), dict[str, object]()
    if series and series[-1].has_rates_to_show and (rate := series[-1].rates.get(measure)):
        value, low, high = (
            codes.quantity(each, f"{codes.UNITS.get(unit, unit)}/a")
            for each in (rate.per_year, rate.low, rate.high)
        )
        interval = {
            "code": codes.local("interval_95", "95% interval"),
            "valueRange": {"low": low, "high": high},
        }
        stated = {
            "valueQuantity": value,
            "component": [interval],
            "note": [{"text": course.series_name(series[-1])}],
        }
    code = codes.local(f"{measure}_rate", f"{label}, change a year")
    report.observe(f"{measure}_rate", code, series[-1].as_of if series else None, **stated)


def _results(report: Report, exam: Exam, words: str) -> None:
    found = exam.assessment
    category = found.category if found else Category.CANNOT_ASSESS
    title, mark = wording.CATEGORIES[category], _INTERPRETATIONS.get(category)
    stated = category is not Category.CANNOT_ASSESS and codes.local(category, title)
    report.observe(
        "category",
        codes.local("category", "Glaucoma classification"),
        valueCodeableConcept=stated,
        interpretation=mark and [codes.concept(title, (_INTERPRETATION, mark))],
        note=[{"text": words}],
    )
    quality = exam.quality
    verdict = quality and codes.local(quality.verdict, wording.VERDICTS[quality.verdict])
    notes = quality and [{"text": finding.detail} for finding in quality.findings]
    code = codes.local("quality", "Quality")
    report.observe("quality", code, valueCodeableConcept=verdict, note=notes)
    if presenters.of(exam.kind).has_probability:
        prediction: Json = {"rationale": words}
        if found and found.probability is not None:
            percent = round(100 * found.probability, 2)
            prediction |= {"probabilityDecimal": percent, "qualitativeRisk": stated}
        note = "The probability is in percent. It assumes that 50% of tested eyes have glaucoma."
        report.risk(prediction, note)


def _value(report: Report, name: str, value: float | None, is_ours: bool) -> None:
    """Adds a FHIR Observation of one measured value.

    A visual field's MD, PSD and VFI are each sent twice: Papilla's value and the perimeter's value.
    Both Observations have the same standard code, so `method` tells them apart.
    """
    plain = name.removeprefix(_DEVICE_PREFIX)
    (label, unit), is_ours = described(plain), is_ours and plain == name
    code = codes.of_value(plain, report.eye, label)
    code["coding"][-1]["code"] = name
    amount = None if value is None else codes.quantity(value, unit)
    method = codes.method(is_ours) if plain in _INDICES else None
    report.observe(name, code, valueQuantity=amount, method=method)


def _values(view: ExamView) -> dict[str, float | None]:
    """Returns an exam's measured values by name, for sending as FHIR.

    If a correction removed a value, the value is given as None, so that the EHR deletes it too.
    """
    exam = view.exam
    sent = dict.fromkeys([*view.former_values, *(exam.values or {})], 0.0)
    if exam.kind is Kind.VISUAL_FIELD:
        theirs = {f"{_DEVICE_PREFIX}{name}": (exam.values or {}).get(name) for name in sent}
        return {**presenters.of(exam.kind).reported(exam, view.values), **theirs}
    is_mirrored = exam.eye is Eye.OS and getattr(view.inputs, "orientation", None) == "right_eye"
    stated = list(mirrored(sent) if is_mirrored else sent)
    wholes = (re.sub(r"_(ts|ns|ni|ti)_um$", "_g_um", name) for name in stated)
    reported = presenters.of(exam.kind).reported(exam, view.values)
    return {**dict.fromkeys([*wholes, *stated]), **reported}
