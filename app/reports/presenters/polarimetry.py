from app.reports.presenters import Presenter

PRESENTER = Presenter(
    title="Polarimetry", in_a_sentence="polarimetry", followed={"average_um": 20}, position=3
)
