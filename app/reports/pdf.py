"""The one-page reports of an exam and of an eye's history."""

from datetime import datetime
from itertools import zip_longest

from app.domain.eye import Eye
from app.reports import course, figures, presenters, wording
from app.reports.measures import described, number
from app.reports.sheet import Sheet
from app.reports.views import Compared, ExamView, EyeView

_MEASURES, _SERIES, _LEFT_OUT = 7, 5, 6


def of_exam(view: ExamView, printed_at: datetime) -> bytes:
    exam = view.exam
    about = [wording.KINDS[exam.kind], wording.day(exam.acquired_at), exam.device]
    sheet = _start(exam.patient_id or "", exam.eye, ", ".join(filter(None, about)))
    sheet.text(f"Exam {exam.id}, revision {exam.revision}. Printed {wording.day(printed_at)}.", 7)
    sheet.finding(wording.headline(exam), wording.explanation(exam), wording.cautions(view))
    if exam.quality:
        sheet.heading(f"Quality: {wording.VERDICTS[exam.quality.verdict].lower()}")
        for finding in exam.quality.findings:
            sheet.text(f"{wording.ACTIONS[finding.action]}: {finding.detail}")
    if compared := view.compared[:_MEASURES]:
        sheet.heading("Measures behind the score, the most unusual first")
        by_age = "Percentile for age" * any(each.percentile for each in compared)
        header = "", "This eye", "95% of healthy eyes", "", by_age
        sheet.table([header, *map(_row, compared)], (66, 26, 38, 18, 32))
    if exam.rim:
        validity = "" if exam.rim.model.validated_on_this_device else " (not validated here)"
        sheet.text(f"Rim area: {wording.CATEGORIES[exam.rim.category].lower()}{validity}.")
    if exam.assessment and exam.assessment.scores:
        sheet.heading("Each classifier's probability of glaucoma")
        cells = [
            f"{wording.classifier(name)}: {wording.percent(score)}"
            for name, score in exam.assessment.scores.items()
        ]
        sheet.table(list(zip_longest(*[iter(cells)] * 3, fillvalue="")), (60, 60, 60))
    if exam.assessment and exam.assessment.model:
        sheet.heading("Model")
        sheet.text(wording.model(exam.assessment.model)[:600])
    drawn = [figures.draw(name, view) for name in view.figures]
    return sheet.finished([drawn[:3], drawn[3:]])


def of_eye(view: EyeView, printed_at: datetime) -> bytes:
    history = view.history
    days = [wording.day(exam.acquired_at) for exam in history.exams]
    about = f"History of {len(days)} exams, {days[0]} to {days[-1]}" if days else "No exams"
    sheet = _start(history.patient_id, history.eye, about)
    sheet.text(f"Printed {wording.day(printed_at)}.", 7)
    found = course.finding(view)
    sheet.finding(found.headline, found.sentences, ())
    if history.outlook and history.up_to_date:
        sheet.text(f"Outlook. {' '.join(course.outlook(history))}", 8)
    sheet.heading("Series, those with a loss first")
    latest = presenters.main_series(history)
    main = (s for s in history.series[::-1] if s in latest or s.status.shows_loss)
    shown = sorted(main, key=lambda each: -each.status.gravity)[:_SERIES]
    for series in shown:
        sheet.text(f"{course.series_name(series)}. {' '.join(course.series_findings(series))}", 8)
    if others := len(history.series) - len(shown):
        sheet.text(f"{others} more series are on the patient's page.", 8)
    _left_out(sheet, view)
    sheet.heading("Latest results")
    for each in view.latest:
        exam, info = each.exam, each.exam.assessment and each.exam.assessment.model
        model = f" Model: {info.name} {info.version}." if info else ""
        words = [
            f"{wording.headline(exam).lower()}.",
            *wording.in_brief(exam),
            *wording.cautions(each),
        ]
        title = f"{wording.KINDS[exam.kind]}, {wording.day(exam.acquired_at)}"
        sheet.text(f"{title}: {' '.join(words)}{model}", 8)
    drawn = {name: figures.draw(name, view) for name in view.figures}
    layout = (
        ("timeline", "change"),
        ("subtypes", "field-change" if "field-change" in drawn else "distance"),
    )
    return sheet.finished([[drawn[name] for name in row if name in drawn] for row in layout])


def _start(patient_id: str, eye: Eye, about: str) -> Sheet:
    sheet = Sheet("Papilla report")
    sheet.text(f"Patient {patient_id}", 12)
    sheet.text(wording.EYES[eye], 12, bold=True)
    sheet.text(about)
    return sheet


def _row(measure: Compared) -> tuple[str, ...]:
    (name, unit), (low, _, high) = described(measure.name), measure.healthy
    return (
        name,
        f"{number(measure.value)} {unit}",
        f"{number(low)} to {number(high)}",
        measure.beyond,
        wording.percentile(measure.percentile),
    )


def _left_out(sheet: Sheet, view: EyeView) -> None:
    notes = [
        f"{wording.KINDS[exam.kind]} of {wording.day(exam.acquired_at)} ({why})"
        for exam in view.history.exams[::-1]
        if (why := course.why_left_out(exam, view.history))
    ]
    if notes:
        more = f"; and {len(notes) - _LEFT_OUT} earlier" if notes[_LEFT_OUT:] else ""
        sheet.heading("Quality: left out of the trends")
        sheet.text(f"{'; '.join(notes[:_LEFT_OUT])}{more}.", 8)
