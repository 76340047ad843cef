"""What an exam's report and an eye's report say, as FHIR resources."""

from collections.abc import Iterator

from app.analysis.topography import morphology
from app.domain.exam import Exam, Kind, Status
from app.domain.eye import Eye
from app.domain.history import History, Progression
from app.domain.notice import NOTICE
from app.domain.parameters import mirrored
from app.domain.results import Category
from app.formats.fhir import codes
from app.formats.fhir.codes import Json
from app.formats.fhir.resources import WITHDRAWN, Report
from app.reports import wording
from app.reports.evidence import ExamEvidence
from app.reports.measures import described

_INTERPRETATIONS = {Category.WITHIN_NORMAL_LIMITS: "N", Category.OUTSIDE_NORMAL_LIMITS: "A"}
_INTERPRETATION = "http://terminology.hl7.org/CodeSystem/v3-ObservationInterpretation"


def status_of(exam: Exam) -> str:
    if exam.status is not Status.DONE:
        return "cancelled" if exam.status.ended else "registered"
    if exam.revision > 1:
        return "amended"
    return "preliminary" if wording.is_unvalidated(exam) else "final"


def of_exam(report: Report, evidence: ExamEvidence, pdf: bytes | None) -> list[Json]:
    """A withdrawn report names the same resources as the one it retracts, and holds no values."""
    exam, is_withdrawn = evidence.exam, report.status == WITHDRAWN
    words = [f"{wording.headline(exam)}.", *wording.explanation(exam), *wording.cautions(evidence)]
    if exam.assessment and exam.assessment.model and not is_withdrawn:
        report.made_by(exam.assessment.model, wording.model(exam.assessment.model))
    if exam.assessment or is_withdrawn:
        _results(report, exam, " ".join(words))
        for name, value in _values(evidence):
            label, unit = described(name)
            amount = None if value is None else codes.quantity(value, unit)
            report.observe(name, codes.of_value(name, report.eye, label), valueQuantity=amount)
    title = f"{wording.KINDS[exam.kind]}, {wording.EYES[report.eye]}"
    loinc = codes.REPORTS.get(exam.kind, codes.OTHER_REPORT)
    code = codes.concept(title, (codes.LOINC, loinc), (codes.LOCAL, exam.kind))
    if is_withdrawn:
        return report.conclude(code, "This exam was filed under this patient in error.", None)
    return report.conclude(code, " ".join([*words, NOTICE]), pdf)


def of_history(report: Report, history: History, pdf: bytes) -> list[Json]:
    found = history.progression
    words = " ".join([f"{wording.PROGRESSIONS[found.status]}.", *wording.course(history)])
    for name, title, each in [
        ("progression", "Progression", found),
        *(
            (f"progression_{k}", f"Progression: {wording.KINDS[k]}", v)
            for k, v in found.by_kind.items()
        ),
    ]:
        is_judged = each.status is not Progression.TOO_FEW_EXAMS
        p_value = {
            "code": codes.local("p_value", "p-value"),
            "valueQuantity": codes.quantity(each.p_value or 1, ""),
        }
        report.observe(
            name,
            codes.local(name, title),
            valueCodeableConcept=is_judged
            and codes.local(each.status, wording.PROGRESSIONS[each.status]),
            component=is_judged and [p_value],
            note=[{"text": words}],
        )
    latest = {
        series.followed: series for series in history.series if series.followed in series.rates
    }
    for name, series in latest.items():
        (label, unit), rate = described(name or ""), series.rates[name or ""]
        per_year = f"{codes.UNITS.get(unit, unit)}/a"
        ends = {
            "low": codes.quantity(rate.low, per_year),
            "high": codes.quantity(rate.high, per_year),
        }
        report.observe(
            f"{name}_rate",
            codes.local(f"{name}_rate", f"{label}, change a year"),
            valueQuantity=codes.quantity(rate.per_year, per_year),
            component=[{"code": codes.local("interval_95", "95% interval"), "valueRange": ends}],
            note=[{"text": wording.series_name(series)}],
        )
    title = f"Glaucoma progression, {wording.EYES[history.eye]}"
    code = codes.concept(title, (codes.LOINC, codes.OTHER_REPORT), (codes.LOCAL, "history"))
    return report.conclude(code, f"{words} {NOTICE}", pdf)


def _results(report: Report, exam: Exam, words: str) -> None:
    found = exam.assessment
    category = found.category if found else Category.CANNOT_ASSESS
    stated = category is not Category.CANNOT_ASSESS and codes.local(
        category, wording.CATEGORIES[category]
    )
    mark = _INTERPRETATIONS.get(category)
    report.observe(
        "category",
        codes.local("category", "Glaucoma classification"),
        valueCodeableConcept=stated,
        interpretation=mark
        and [codes.concept(wording.CATEGORIES[category], (_INTERPRETATION, mark))],
        note=[{"text": words}],
    )
    quality = exam.quality
    report.observe(
        "quality",
        codes.local("quality", "Quality"),
        valueCodeableConcept=quality
        and codes.local(quality.verdict, wording.VERDICTS[quality.verdict]),
        note=quality and [{"text": finding.detail} for finding in quality.findings],
    )
    if exam.kind is not Kind.VISUAL_FIELD:
        prediction: Json = {"rationale": words}
        if found and found.probability is not None:
            prediction |= {
                "probabilityDecimal": round(100 * found.probability, 2),
                "qualitativeRisk": stated,
            }
        report.risk(prediction, "A probability is a percentage, at even prior odds.")


def _values(evidence: ExamEvidence) -> Iterator[tuple[str, float | None]]:
    """Always the same names for an exam, so that a correction leaves no stale value in an EHR."""
    exam = evidence.exam
    if exam.kind is Kind.TOPOGRAPHY:
        yield from ((name, evidence.values.get(name)) for name in morphology.NAMES)
    elif exam.kind is Kind.VISUAL_FIELD:
        yield from ((name, getattr(exam.visual_field, name, None)) for name in codes.INDICES)
    else:
        # LOINC's clock hours are as the eye is seen, and ours are in right-eye layout.
        seen = mirrored(evidence.values) if exam.eye is Eye.OS else evidence.values
        yield from (seen or dict.fromkeys(exam.values or {})).items()
