"""The content of the one-page PDF of an exam, an eye or a patient. report.typ lays it out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from itertools import zip_longest

from app.domain.eye import Eye
from app.domain.patient import Person
from app.domain.results import NOTICE
from app.reports import course, figures, glance, letter, presenters, wording
from app.reports.figures import fields
from app.reports.measures import described, number
from app.reports.views import Compared, ExamView, EyeView, PatientView

_MEASURES, _MOST_LISTED, _FIELDS_ACROSS = 7, 6, 7
_REVIEWS, _NOTE_LETTERS = 3, 1000
_IN_BRIEF = "Worse?", "Latest", "This eye"
Part = dict[str, object]


def of_exam(view: ExamView, today: date) -> Part:
    exam, found = view.exam, view.exam.assessment
    about = wording.KINDS[exam.kind], wording.day(exam.acquired_at), exam.device
    panels = [panel.svg for name in view.figures for panel in figures.draw(name, view)]
    parts: list[Part] = []
    if exam.quality:
        parts.append({"title": f"Quality: {wording.VERDICTS[exam.quality.verdict].lower()}"})
    parts.append({"figures": panels, "across": 3})
    if compared := view.compared[:_MEASURES]:
        by_age = "Percentile for age" * any(each.percentile for each in compared)
        rows = [("", "This eye", "95% of healthy eyes", "", by_age), *map(_row, compared)]
        parts.append({"title": "Measures behind the score, the most unusual first", "rows": rows})
    if exam.rim:
        validity = (
            "" if exam.rim.model.validated_on_this_device else " (not validated on this device)"
        )
        category = wording.CATEGORIES[exam.rim.category].lower()
        parts.append({"title": f"Rim area: {category}{validity}"})
    if found and found.scores:
        cells = (f"{wording.classifier(k)}: {wording.percent(v)}" for k, v in found.scores.items())
        in_threes = list(zip_longest(*[cells] * 3, fillvalue=""))
        parts.append({"title": "Each classifier's probability of glaucoma", "rows": in_threes})
    if found and found.model:
        parts.append({"title": "Model", "lines": [wording.model(found.model)[:600]]})
    shown = ", ".join(wording.shortened(each, 30) for each in about if each)
    source = f"Exam {exam.id}, revision {exam.revision}. "
    named = _heading(view.patient, wording.EYES[exam.eye], shown, today, source)
    return named | {"parts": [_box(glance.of_exam(view)), *parts]}


def of_eye(view: EyeView, today: date) -> Part:
    history, present = view.history, figures.names(view)
    days = [wording.day(exam.acquired_at) for exam in history.exams]
    period = " to ".join(dict.fromkeys(days[:1] + days[-1:]))
    about = f"{_counted(len(days), 'exam')}, {period}"
    parts = list(_figures(view, present if history.up_to_date else []))
    parts.append({"title": "Latest results", "lines": list(map(_result, view.latest))})
    parts += _treatments_and_reviews(view)
    left_out = [
        f"{wording.KINDS[exam.kind]} of {wording.day(exam.acquired_at)} ({why})"
        for exam in history.exams[::-1]
        if (why := course.why_left_out(exam, history))
    ]
    if left_out:
        parts.append({"title": "Left out of the trends", "lines": [_latest_few(left_out)]})
    main = presenters.main_series(history)
    series = (f"{course.series_name(s)}: {_counted(s.visits, 'usable visit')}." for s in main)
    if method := " ".join([*series, *course.outlook_method(history, today)]):
        parts.append({"title": "Method", "lines": [method]})
    named = _heading(view.patient, wording.EYES[history.eye], about, today)
    return named | {"parts": [_box(glance.of_eye(view)), *parts]}


def of_patient(view: PatientView, today: date) -> Part:
    """The content of a patient's PDF: both eyes side by side, and a summary in everyday words."""
    columns = [list(_in_brief(side, view.eyes.get(side))) for side in Eye]
    summary = {"title": "In everyday words", "lines": letter.paragraphs(view)}
    named = _heading(view.record, "Both eyes", "", today)
    return named | {"parts": [{"columns": columns}, summary]}


def _in_brief(side: Eye, view: EyeView | None) -> Iterator[Part]:
    yield {"title": wording.EYES[side], "lines": [] if view else ["There is no exam of this eye."]}
    if view is None:
        return
    found = glance.of_eye(view)
    shown = [("Found", [found.lead]), ("To do", [found.next_step])]
    shown += [("Also", [f"{each.title}." for each in found.also])]
    shown += [each for each in found.answers if each[0] in _IN_BRIEF]
    yield _box(replace(found, answers=[each for each in shown if any(each[1])]))
    if view.history.up_to_date and "timeline" in figures.names(view):
        yield {"figures": [figures.draw("timeline", view)[0].svg], "across": 1}
    yield {"figures": _latest_maps(view, 3), "across": 3}
    yield from _treatments_and_reviews(view)


def _treatments_and_reviews(view: EyeView) -> Iterator[Part]:
    in_use, past = list[str](), list[str]()
    for each in view.treatments:
        words = f"{wording.isolated(each.name)} ({wording.treatment(each)})"
        (in_use if each.is_in_use(view.today) else past).append(words)
    lines = [f"In use: {'; '.join(in_use)}."] if in_use else []
    lines += [f"Past: {_latest_few(past)}"] if past else []
    if lines:
        yield {"title": "Treatment", "lines": lines}
    if reviews := view.reviews[:_REVIEWS]:
        notes = (wording.shortened(_breakable(each.note or ""), _NOTE_LETTERS) for each in reviews)
        lines = [f"{wording.review(r)} {note}" for r, note in zip(reviews, notes, strict=True)]
        yield {"title": "Reviews, the latest first", "lines": lines}


def _latest_maps(view: EyeView, most: int) -> list[str]:
    wanted = "rnfl", "departure", "field", "gcipl"
    latest = [(name, each) for name in wanted for each in view.latest if name in each.figures]
    # A field is shown by its total deviation, since the pattern deviation fades at the end stage.
    return [figures.draw(*each)[:2][-1].svg for each in latest[:most]]


def _figures(view: EyeView, present: Sequence[str]) -> Iterator[Part]:
    """Lays out an eye's timeline, up to four maps and its visual fields for the PDF."""
    over_time = (
        name for name in ("sectors", "macula", "field-change", "change") if name in present
    )
    maps = [panel.svg for name in over_time for panel in figures.draw(name, view)][:4]
    maps += _latest_maps(view, 4 - len(maps))
    if "timeline" in present:
        yield {"beside": figures.draw("timeline", view)[0].svg, "figures": maps}
    else:
        yield {"figures": maps, "across": 4}
    for series in view.field_series[:2] if present else ():
        shown = [panel.svg for panel in fields.greyscales(view, series, _FIELDS_ACROSS - 5)]
        yield {"figures": shown, "across": _FIELDS_ACROSS, "lines": [wording.FIELD_MARKS]}


def _heading(patient: Person, eye: str, about: str, today: date, source: str = "") -> Part:
    identity = f"Patient {wording.isolated(_breakable(patient.patient_id))}"
    rest = [f"{identity}."] * bool(patient.name) + [wording.born(patient)]
    return {
        "name": wording.isolated(_breakable(patient.name)) if patient.name else identity,
        "patient": " ".join(rest),
        "eye": eye,
        "about": about,
        "footer": f"{source}Printed {wording.day(today)}. {NOTICE}",
    }


def _box(found: glance.Glance) -> Part:
    return {"tone": found.tone, "headline": found.headline, "answers": found.answers}


def _breakable(text: str) -> str:
    """Lets very long words wrap, so that a user's text cannot run off the edge of the PDF."""
    return re.sub(r"\S{24}(?=\S{8})", "\\g<0>\N{ZERO WIDTH SPACE}", text)


def _result(view: ExamView) -> str:
    exam = view.exam
    words = f"{glance.exam_headline(view)[1]}.", *wording.in_brief(exam), *wording.cautions(view)
    return f"{wording.KINDS[exam.kind]}, {wording.day(exam.acquired_at)}: {' '.join(words)}"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def _latest_few(notes: Sequence[str]) -> str:
    more = f"; and {len(notes) - _MOST_LISTED} earlier" if notes[_MOST_LISTED:] else ""
    return f"{'; '.join(notes[:_MOST_LISTED])}{more}."


def _row(measure: Compared) -> tuple[str, ...]:
    (name, unit), (low, _, high) = described(measure.name), measure.healthy
    return (
        name,
        f"{number(measure.value)} {unit}",
        f"{number(low)} to {number(high)}",
        measure.beyond,
        wording.percentile(measure.percentile),
    )
