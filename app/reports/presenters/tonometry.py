from app.domain.exam import Exam
from app.domain.inputs.measurements import CCT, IOP
from app.reports.presenters import Presenter


def _reading(exam: Exam) -> str:
    values = exam.values or {}
    forms = {IOP: "{:g} mmHg", CCT: "cornea {:g} µm"}
    return ", ".join(form.format(values[name]) for name, form in forms.items() if name in values)


PRESENTER = Presenter(
    title="Pressure",
    in_a_sentence="pressure",
    followed={},
    labels={IOP: ("Pressure", "mmHg"), CCT: ("Central corneal thickness", "µm")},
    usually_typed=(IOP, CCT),
    reading=_reading,
    has_probability=False,
)
