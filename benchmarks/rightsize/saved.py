"""Results that are saved as they finish, so that an interrupted run resumes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TypeVar

import click
import msgspec

_T = TypeVar("_T")


@dataclass(frozen=True)
class SavedResults:
    """One seed's results, each in a JSON file of its own."""

    folder: Path
    seed: int

    def read(self, name: str, kind: type[_T]) -> _T | None:
        path = self._path(name)
        try:
            return msgspec.json.decode(path.read_bytes(), type=kind)
        except FileNotFoundError:
            return None
        except msgspec.DecodeError as error:
            raise click.ClickException(f"{path} is not a result of this benchmark: {error}") from None

    def read_or_compute(self, name: str, kind: type[_T], compute: Callable[[], _T]) -> _T:
        result = self.read(name, kind)
        if result is None:
            result = compute()
            # Renaming is atomic, so an interrupted run never leaves half a file.
            with NamedTemporaryFile(dir=self.folder, delete=False) as file:
                file.write(msgspec.json.encode(result))
            Path(file.name).replace(self._path(name))
        return result

    def _path(self, name: str) -> Path:
        return self.folder / f"{self.seed}-{name}.json"
