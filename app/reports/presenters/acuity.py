from app.domain.acuity import in_words
from app.domain.inputs.measurements import LOGMAR
from app.reports.presenters import Presenter

PRESENTER = Presenter(
    title="Acuity",
    in_a_sentence="acuity",
    followed={},
    labels={
        LOGMAR: ("Acuity, logMAR", ""),
        "acuity": ("Acuity, such as 6/12", ""),
        "decimal_acuity": ("Acuity, decimal", ""),
    },
    usually_typed=(LOGMAR,),
    reading=lambda exam: in_words((exam.values or {})[LOGMAR]),
    has_probability=False,
)
