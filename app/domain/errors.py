"""Failures that a user can act on. Their text is safe to show: it holds no patient's id."""

import errno

NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
"""The system's errors for a full disk, which is no fault of the file that is being read."""


class PapillaError(Exception):
    def __init__(self, code: str, detail: str) -> None:
        super().__init__(code, detail)
        self.code = code
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


class InvalidInput(PapillaError):
    pass


class TooLarge(PapillaError):
    pass


class NotAuthenticated(PapillaError):
    pass


class NotPermitted(PapillaError):
    pass


class NotFound(PapillaError):
    pass


def no_such(thing: str) -> NotFound:
    return NotFound(f"no_such_{thing}", f"There is no such {thing}.")


class Conflict(PapillaError):
    pass


class TooMany(PapillaError):
    pass


class UnsupportedMedia(PapillaError):
    pass


class Unmet(PapillaError):
    """The request lacks something that the answer depends on."""


class Unavailable(PapillaError):
    """The request was sound, and may succeed if sent again."""
