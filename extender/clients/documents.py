"""Reading Kubernetes objects from a file, as JSON or YAML, in one document or several."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import msgspec
import yaml

from extender.clients import yaml_loader
from extender.model.admission.kinds import KINDS
from extender.model.admission.manifest import PLANNED_KINDS
from extender.model.errors import BadInputError

STANDARD_INPUT = Path("-")
MAX_FILE_MIB = 512
SNAPSHOT_HEADER = "PlimsollSnapshot"
"""The kind under which `read_objects` returns a snapshot's header."""

Json = dict[str, Any]

_SUFFIXES = (".json", ".yaml", ".yml")
_NOT_SPACE = re.compile(r"\S")
_READ_KINDS = {kind.lower(): kind for kind in ("Node", "NodeMetrics", "PodMetrics", *PLANNED_KINDS)}
_KIND = re.compile(r"[A-Z][A-Za-z0-9-]*")
# The oldest API groups have no dot. Of the kinds in any other group, these are read.
_KINDS_WITH_GROUPS = (
    "NodeMetrics.metrics.k8s.io",
    "PodMetrics.metrics.k8s.io",
    "Rollout.argoproj.io",
    *(f"{kind.__name__}.{served.api_version.partition('/')[0]}" for kind, served in KINDS.items()),
)
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def name_of(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


def files_in(paths: Iterable[Path], recursive: bool) -> Iterator[Path]:
    """The files that these paths stand for. A folder is read as `kubectl apply -f` reads it."""
    for path in paths:
        if path.is_dir():
            within = path.glob("**/*" if recursive else "*")
            yield from sorted(file for file in within if file.suffix in _SUFFIXES and file.is_file())
        else:
            yield path


def read_objects(path: Path, may_be_empty: bool = False) -> list[Json]:
    """Every object in the file, with Lists unwrapped.

    Each has a `kind`, which is written as Kind.group where another API group may use the same word.
    """
    return [found for document in _read_documents(path, may_be_empty) for found in _unwrap(document, {})]


def read_only_document(path: Path, may_be_empty: bool = False) -> Any:
    first, *others = _read_documents(path, may_be_empty) or [{}]
    if others:
        raise BadInputError(f"it has {1 + len(others)} documents, and must have one")
    return first


def without_nulls(value: Any) -> Any:
    """The value without its null fields, which Kubernetes treats as missing."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


def describe(found: Json) -> str:
    """The object's kind and name, for a message."""
    metadata = found.get("metadata")
    name = metadata.get("name") if isinstance(metadata, dict) else None
    return f"{found['kind']} {name}" if name and isinstance(name, str) else f"a {found['kind']}"


def _read_documents(path: Path, may_be_empty: bool = False) -> list[Any]:
    documents = [document for document in _parse(_read_text(path)) if document is not None]
    if not (documents or may_be_empty):
        raise BadInputError("the file is empty")
    return documents


def _read_text(path: Path) -> str:
    limit, data = MAX_FILE_MIB * 2**20, bytearray()
    try:
        with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as file:
            size = path.stat().st_size if path.is_file() else 0
            # A pipe has no size. Asking for the whole limit at once would reserve that much memory.
            while max(size, len(data)) <= limit and (piece := file.read(2**20)):
                data += piece
    except OSError as error:
        raise BadInputError(error.strerror) from None
    if max(size, len(data)) > limit:
        raise BadInputError(f"the file is larger than {MAX_FILE_MIB} MiB")
    return data.decode(json.detect_encoding(data))


def _parse(text: str) -> list[Any]:
    try:
        if re.match(r'\s*(\[\s*)?\{\s*"', text) and "\n---" not in text:
            return list(_json_documents(text))
        return list(yaml_loader.load_all(text))
    except json.JSONDecodeError as error:
        if text.startswith("==== START logs", error.pos):
            raise BadInputError(
                "it is the output of `kubectl cluster-info dump`; run `kubectl get nodes,pods -A -o json`"
            ) from None
        raise BadInputError(
            f"not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}"
        ) from None
    except yaml.MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise BadInputError(f"not valid YAML{line}: {error.problem}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise BadInputError(f"not valid JSON or YAML: {str(error).splitlines()[0]}") from None


def _json_documents(text: str) -> Iterator[Any]:
    """Two runs of `kubectl get -o json` into one file leave two documents."""
    decoder, position = json.JSONDecoder(), 0
    while start := _NOT_SPACE.search(text, position):
        document, position = decoder.raw_decode(text, start.start())
        if _ESCAPED_SURROGATE.search(text, start.start(), position):
            _require_whole_characters(document)
        yield document


def _require_whole_characters(document: object) -> None:
    try:
        msgspec.json.encode(document)
    except UnicodeEncodeError as error:
        raise BadInputError(f"the text {error.object[:60]!a} has half of a surrogate pair") from None


def _unwrap(document: Any, implied: Json) -> Iterator[Json]:
    """The objects in a document. `implied` has the kind and version for those that give none."""
    if isinstance(document, list):
        for item in document:
            if item is not None:
                yield from _unwrap(item, implied)
        return
    if not isinstance(document, dict):
        raise BadInputError(f"expected a Kubernetes object, found {str(document)[:40]!r}")
    kind, version = (str(document.get(key) or implied.get(key, "")) for key in ("kind", "apiVersion"))
    group = version.rpartition("/")[0]
    if _is_list(document, kind, group):
        # The API server leaves the kind and the version out of the items of a NodeList or a PodList.
        yield from _unwrap(
            document.get("items") or [], {"kind": kind.removesuffix("List"), "apiVersion": version}
        )
        if isinstance(header := document.get("plimsoll"), dict):
            yield header | {"kind": SNAPSHOT_HEADER}
    elif kind and "." in group and f"{kind}.{group}" not in _KINDS_WITH_GROUPS:
        yield document | {"kind": f"{kind}.{group}"}
    elif _KIND.fullmatch(kind) and _READ_KINDS.get(kind.lower(), kind) == kind:
        yield document | {"kind": kind}
    elif kind:
        # Unknown kinds are ignored, so a mistyped one would silently go missing.
        raise BadInputError(f"{kind[:40]!r} is not a kind; write it like Node or Pod")
    else:
        raise BadInputError(f"an object has no kind; its keys are {', '.join(map(str, document))[:80]}")


def _is_list(document: Json, kind: str, group: str) -> bool:
    """A custom resource may be called IPAllowList, and have items that are no objects."""
    if "." not in group:
        return kind.endswith("List") or (not kind and "items" in document)
    items = document.get("items")
    are_objects = isinstance(items, list) and all(
        isinstance(item, dict) and "metadata" in item for item in items
    )
    return kind.endswith("List") and are_objects
