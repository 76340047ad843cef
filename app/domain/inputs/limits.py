"""The largest input that Papilla takes."""

from app.domain.errors import TooLarge

MIN_SIDE, MAX_SIDE = 32, 2048
MAX_FILE_BYTES = 64 * 2**20


def file_too_large() -> TooLarge:
    return TooLarge("too_large", "The file is over the limit of 64 MB.")


def require_within_limit(file_bytes: int) -> None:
    if file_bytes > MAX_FILE_BYTES:
        raise file_too_large()
