"""Reads and writes files inside one folder. A checksum in each tells it from a user's file or edit."""

import hashlib
import re
import secrets
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from extender.logs import printable
from extender.model.errors import PlimsollError

_HEADER = "# Written by plimsoll rightsize, which never overwrites an edit. Checksum: "
_SAFE_NAME = re.compile(r"[a-z0-9][a-z0-9.-]{0,254}")


class ForeignPathError(PlimsollError):
    """A path that Plimsoll may not write."""


def read_own(folder: Path, parts: tuple[str, ...]) -> str | None:
    """The text that `write_all` put at this path in the folder, or None if there is no file yet."""
    path = folder
    for part in parts:
        if not _SAFE_NAME.fullmatch(part):
            raise ForeignPathError(f"{part!r} is not a file name of up to 255 of a-z, 0-9, '-' and '.'")
        if path.exists() and not path.is_dir():
            raise ForeignPathError(f"{_shown(path)} is not a folder")
        path /= part
        if path.is_symlink():
            raise ForeignPathError(f"{_shown(path)} is a symbolic link")
    if not path.exists():
        return None
    if not path.is_file():
        raise ForeignPathError(f"{_shown(path)} is not a regular file")
    # Reading as text undoes the line endings that Git may have changed.
    header, _, text = path.read_text("utf-8", "replace").partition("\n")
    if not header.startswith(_HEADER):
        raise ForeignPathError(f"{_shown(path)} was not written by Plimsoll")
    if header != _header_of(text):
        raise ForeignPathError(f"{_shown(path)} has been edited")
    return text


def write_all(folder: Path, texts: Mapping[tuple[str, ...], str]) -> None:
    """Write paths that `read_own` has accepted, in order.

    All go to temporary files first, so that a full disk or a missing permission changes nothing.
    """
    with ExitStack() as cleanup:
        _make_folder(folder, cleanup)
        staged = {}
        for parts, text in texts.items():
            path = folder.joinpath(*parts)
            _make_folder(path.parent, cleanup)
            staged[path] = path.with_name(f".plimsoll-{secrets.token_hex(8)}")
            with staged[path].open("x", encoding="utf-8") as file:
                cleanup.callback(staged[path].unlink, missing_ok=True)
                file.write(f"{_header_of(text)}\n{text}")
        for path, temporary in staged.items():
            temporary.replace(path)
        cleanup.pop_all()


def _make_folder(path: Path, cleanup: ExitStack) -> None:
    if not path.is_dir():
        _make_folder(path.parent, cleanup)
        path.mkdir(exist_ok=True)
        cleanup.callback(_remove_if_empty, path)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _header_of(text: str) -> str:
    return _HEADER + hashlib.sha256(text.encode()).hexdigest()[:16]


def _shown(path: Path) -> str:
    return printable(str(path))
