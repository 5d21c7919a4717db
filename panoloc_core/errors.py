"""Errors that the user can mend."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError


class PanolocError(Exception):
    """Bad input. The message names the file, the cause and, where there is one, the fix."""


class UnreadableImageError(PanolocError):
    """One image cannot be decoded. A batch goes on without it."""


def explain(error: Exception) -> str:
    """An error as one line for the user."""
    if isinstance(error, ValidationError):
        return "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}".lstrip(": ") for e in error.errors())
    return " ".join(str(error).split())


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Put the file or row at fault in front of any PanolocError raised inside."""
    try:
        yield
    except PanolocError as error:
        raise type(error)(f"{subject}: {error}") from error


@contextmanager
def build_extra(extra: str = "build") -> Iterator[None]:
    """Turn a failed import of an optional package into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise PanolocError(
            f"this needs the '{extra}' extra, as {error.name} is missing: "
            f"run pip install '.[{extra}]' in panoloc's folder, or add [{extra}] to the name of its wheel"
        ) from error
