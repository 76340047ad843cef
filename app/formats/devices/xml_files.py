"""Opening a device's XML file, and reading its elements."""

import re
from collections.abc import Mapping
from datetime import datetime
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from app.domain.visual_field import NOT_SEEN_DB
from app.formats.errors import unreadable
from app.formats.found import BadRow
from app.formats.tables import cells, dates


def is_xml(text: str) -> bool:
    return re.match(r"\s*<[?!A-Za-z]", text) is not None


def declared_encoding(data: bytes) -> str | None:
    """The character encoding, such as ISO-8859-1, that an XML file declares."""
    names = rb"(?:iso-8859-|windows-125)\d{1,2}|shift_jis"
    declared = re.match(rb"<\?xml[^>]{0,99}encoding=.(%b)\W" % names, data[:200].lower())
    return declared[1].decode() if declared else None


def parsed(text: str) -> Element:
    """Parses XML and returns its root, with every tag in capitals and without its namespace."""
    if "<!ENTITY" in text:
        raise unreadable(
            "The XML file declares entities (<!ENTITY>), which are unsafe to read. Send the "
            "device's original export."
        )
    try:
        root = ElementTree.fromstring(text.lstrip())
    except (ElementTree.ParseError, ValueError):
        raise unreadable("The XML file is damaged or cut short. Export it again.") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].upper()
    return root


def text_at(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def number_at(element: Element, path: str) -> float | None:
    cell = cells.number_text(text_at(element, path).removesuffix("%"))
    if cell is not None and not re.fullmatch(r"[-+]?\d{1,6}(\.\d{0,20})?|<0", cell):
        raise BadRow(f"The XML's {path.rpartition('/')[2]} is not a number. Export the test again.")
    return None if cell is None else NOT_SEEN_DB if cell == "<0" else float(cell)


def moment(day: datetime | None, time: str) -> datetime:
    """Combines an exam's date with its time of day, if the file gives one."""
    if day is None:
        raise BadRow(f"The exam's date {dates.UNREAD}")
    try:
        clock = cells.time_of_day(re.sub(r"(?<=\d\d)\.\d+$", "", time))
    except ValueError as error:
        raise BadRow(f"The exam's time {error}") from None
    return datetime.combine(day, clock) if clock else day


def filled_elements(root: Element, names: Mapping[str, str]) -> list[str]:
    """Finds which of the given tags have content in the XML, and returns their labels."""
    return [
        name
        for tag, name in names.items()
        if any("".join(each.itertext()).strip() for each in root.iter(tag))
    ]
