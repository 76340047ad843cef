"""An exam that a person types into a form, from a device's printout."""

from collections.abc import Mapping

from app.domain import acuity
from app.domain.errors import InvalidInput
from app.domain.eye import Eye
from app.domain.inputs.measurements import LOGMAR, MeasurementFields
from app.domain.inputs.parsing import parse_inputs
from app.domain.visual_field import BLIND_SPOT, GRIDS, Place
from app.formats.tables import cells, numbered_points


def chart(grid: str, eye: Eye) -> list[list[Place | None]]:
    """The grid's rows as they are printed for this eye. The blind spot is left out."""
    side = 1 if eye is Eye.OD else -1
    places = {(side * x, y) for x, y in GRIDS[grid] if (x, y) not in BLIND_SPOT}
    across, down = (sorted(set(each)) for each in zip(*places, strict=True))
    return [[(x, y) if (x, y) in places else None for x in across] for y in reversed(down)]


def measurement(form: Mapping[str, str]) -> MeasurementFields:
    """Reads inputs named `values.NAME`, `percent.NAME` and, for a point as printed, `db.X.Y`."""
    stated, values, points = dict[str, object](), dict[str, float | None](), list[object]()
    form = _without_an_empty_chart(form)
    scale = form.pop("acuity_scale", None)
    if typed := form.pop("acuity", None):
        values[LOGMAR] = _acuity(typed, scale)
    for name, text in form.items():
        try:
            match name.split("."):
                case ["values", value]:
                    values[value] = cells.number(text.strip())
                case ["percent", rate]:
                    percent = cells.number(text.strip(" %"))
                    stated[rate] = percent and percent / 100
                case ["db", x, y]:
                    points.append({"x_deg": x, "y_deg": y, "db": _threshold(text)})
                case ["signal_quality"]:
                    stated[name] = cells.number(text.strip())
                case _:
                    stated[name] = text
        except ValueError:
            raise InvalidInput("invalid_fields", _not_a_number(name)) from None
    return parse_inputs(MeasurementFields, stated | {"values": values, "points": points})


def _without_an_empty_chart(form: Mapping[str, str]) -> dict[str, str]:
    """An empty chart means indices alone. A 10-2's cannot be compared with other fields'."""
    typed = {name: text.strip() for name, text in form.items() if name.startswith("db.")}
    is_kept = any(typed.values()) or len(typed) == len(GRIDS["10-2"])
    return {name: text for name, text in form.items() if is_kept or name not in typed}


def _acuity(text: str, scale: str | None) -> float:
    try:
        return acuity.logmar_of(text, scale)
    except ValueError as error:
        raise InvalidInput("invalid_fields", f"The acuity {error}") from None


def _threshold(text: str) -> float:
    db = numbered_points.threshold(text.strip())
    if db is None or not (0 <= db <= 50 or "<" in text):
        raise ValueError
    return db


def _not_a_number(name: str) -> str:
    if name.startswith("db."):
        place = ", ".join(name.split(".")[1:])[:20]
        return f"The point at ({place}) must be a threshold from 0 to 50, or <0 if it was not seen."
    return f"{name.rpartition('.')[2][:40]} must be a number, with no unit."
