from app.reports.presenters import Presenter

_INDICES = "md_db", "psd_db", "vfi_percent"

PRESENTER = Presenter(
    title="Visual field",
    in_a_sentence="the field",
    followed={"md_db": 8, "sensitivity_db": 8},
    position=1,
    places={
        "g": "Whole field",
        "superior_hemifield": "Upper half of the field",
        "inferior_hemifield": "Lower half of the field",
        "t": "Central field",
        "ts": "Lower arcuate field",
        "ns": "Lower outer field",
        "n": "Temporal field",
        "ni": "Upper outer field",
        "ti": "Upper arcuate field",
    },
    figures=lambda exam, _: ["field"] if exam.visual_field else [],
    reported=lambda exam, _: {name: getattr(exam.visual_field, name, None) for name in _INDICES},
    usually_typed=_INDICES,
    loinc_report="28629-4",
    has_grids=True,
    has_one_measure=True,
    has_probability=False,
)
