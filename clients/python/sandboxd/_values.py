"""Python's values as the bus wants them, and back."""
import io
import os
from collections.abc import Iterable, Mapping
from typing import Any

from jeepney import FileDescriptor  # type: ignore[import]

from ._errors import InvalidError

Path = str | os.PathLike[str]
Texts = str | Iterable[str]
Paths = Path | Iterable[Path]
# A signature and a value. None is left out of the options.
Variant = tuple[str, Any] | None
Reply = dict[str, Any]

_NO_LIMIT = 2 ** 64 - 1


def encoded(value: Path) -> bytes:
    data = os.fsencode(value)
    if b"\0" in data:
        raise InvalidError(f"{os.fspath(value)[:40]!r} holds a NUL, which no name, path, argument or variable can")
    return data


def decoded(value: Path) -> str:
    return os.fsdecode(encoded(value))


def as_bytes(data: str | bytes) -> bytes:
    return data.encode(errors="surrogateescape") if isinstance(data, str) else data


def listed(values: Texts) -> list[str]:
    return [values] if isinstance(values, str) else list(values)


def _checked(value: str) -> str:
    """The bus would hang up on a bad string."""
    try:
        value.encode()
        return encoded(value).decode()
    except UnicodeError:
        raise InvalidError(f"{value[:40]!r} is not valid Unicode") from None


def text(value: str | float | None) -> Variant:
    return None if value is None else ("s", _checked(str(value)))


def name(value: str | None) -> Variant:
    """To the daemon an empty name means the current folder's, or all, which a name that came out empty does not."""
    if value == "":
        raise InvalidError("the name is empty: give one")
    return text(value or "")


def texts(values: str | int | Iterable[str | int]) -> Variant:
    """One string is one item, and not a list of letters."""
    items = [_checked(str(value)) for value in ([values] if isinstance(values, (str, int)) else values)]
    return ("as", items) if items else None


def path(value: Path | None) -> Variant:
    return None if value is None else ("ay", encoded(value))


def paths(values: Paths) -> Variant:
    items = [encoded(value) for value in ([values] if isinstance(values, (str, os.PathLike)) else values)]
    return ("aay", items) if items else None


def flag(value: bool) -> Variant:
    return ("b", True) if value else None


def number(value: int | None) -> Variant:
    if value is not None and not 0 <= value <= _NO_LIMIT:
        raise InvalidError(f"{value} is out of range: it must be a positive number that fits in 64 bits")
    return None if value is None else ("t", value)


def pairs(items: Mapping[str, str | None] | None, what: str) -> list[str]:
    """K=V for each item, or K alone where the value is None."""
    for key in items or {}:
        if not key or "=" in key:
            raise InvalidError(f"{key[:40]!r} cannot be the name of a {what}")
    return [key if value is None else f"{key}={value}" for key, value in (items or {}).items()]


def variables(env: Mapping[str, str] | None) -> Variant:
    return paths(pairs(env, "variable"))


def labels(items: Mapping[str, str | None] | None) -> Variant:
    return texts(pairs(items, "label"))


def caller_env() -> Variant:
    return paths(f"{name}={value}" for name, value in os.environ.items())


def directory() -> Variant:
    try:
        return path(os.getcwd())
    except FileNotFoundError:
        return None


def _verbatim(items: dict[str, tuple[str, str]]) -> dict[str, str]:
    """For a dictionary whose keys are the user's."""
    return {key: item for key, (_, item) in items.items()}


def plain(value: Any) -> Any:
    """A reply as the command line's JSON would have it, with files for descriptors."""
    if isinstance(value, dict):
        return {key.replace("-", "_"): _verbatim(item) if key == "labels" else plain(item)
                for key, (_, item) in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, bytes):
        return os.fsdecode(value.removesuffix(b"\0"))
    if isinstance(value, FileDescriptor):
        # The mode restricts nothing but Python's own methods.
        return io.FileIO(value.to_raw_fd(), "r+")
    return None if value == _NO_LIMIT else value
