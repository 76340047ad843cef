"""Bytes as text, for grids and tables alike."""

import re
from collections.abc import Iterator

from app.domain.errors import InvalidInput


def decoded(data: bytes, encoding: str | None) -> str:
    from ftfy import guess_bytes

    try:
        return (data.decode(encoding) if encoding else guess_bytes(data)[0]).removeprefix("\ufeff")
    except (UnicodeError, LookupError):
        detail = "The text is cut short or has another encoding. Save it as UTF-8."
        raise InvalidInput("unreadable_file", detail) from None


def is_binary(data: bytes, encoding: str | None) -> bool:
    """Whether the file is no text. UTF-16 holds zero bytes, but starts with a mark."""
    is_text = encoding or data.startswith((b"\xff\xfe", b"\xfe\xff"))
    return not is_text and re.search(rb"[\x00-\x08]", data[:4096]) is not None


def lines_of(text: str) -> Iterator[str]:
    """Each line with its ending. Unlike `io.StringIO`, this makes no copy of the text."""
    return (line[0] for line in re.finditer(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", text))
