"""Reading Kubernetes objects from a file, as JSON or YAML, in one document or several."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import yaml

from extender.model.errors import BadInputError
from extender.model.manifest import PLANNED_KINDS

STANDARD_INPUT = Path("-")
MAX_FILE_MIB = 512
MAX_YAML_DEPTH = 100
MAX_VALUES_FROM_ALIASES = 1_000_000

_NOT_SPACE = re.compile(r"\S")
_READ_KINDS = {kind.lower(): kind for kind in ("Node", "NodeMetrics", "PodMetrics", *PLANNED_KINDS)}
_KIND = re.compile(r"[A-Z][A-Za-z0-9-]*")


class _Loader(yaml.CSafeLoader):
    """Two manifests joined without `---` repeat their keys, and the first must not be dropped in silence."""

    def construct_document(self, node: yaml.Node) -> Any:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if str(key.value) in seen:
                raise BadInputError(
                    f"the key {key.value!r} is there twice, at line {key.start_mark.line + 1}"
                )
            seen.add(str(key.value))
        return super().construct_document(node)


def name_of(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


def read_objects(path: Path) -> list[dict[str, Any]]:
    """Every object in the file, with lists unwrapped. Each has a `kind`."""
    return [found for document in _read_documents(path) for found in _unwrap(document, implied_kind="")]


def read_only_document(path: Path) -> Any:
    first, *others = _read_documents(path)
    if others:
        raise BadInputError(f"it has {1 + len(others)} documents, and must have one")
    return first


def describe(found: dict[str, Any]) -> str:
    metadata = found.get("metadata")
    name = metadata.get("name") if isinstance(metadata, dict) else None
    return f"{found['kind']} {name}" if name and isinstance(name, str) else f"a {found['kind']}"


def _read_documents(path: Path) -> list[Any]:
    documents = [document for document in _parse(_read_text(path)) if document is not None]
    if not documents:
        raise BadInputError("the file is empty")
    return documents


def _read_text(path: Path) -> str:
    limit = MAX_FILE_MIB * 2**20
    try:
        with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as file:
            # A pipe has no size, so the read is bounded too.
            too_large = (path.is_file() and path.stat().st_size > limit) or len(
                data := file.read(limit + 1)
            ) > limit
    except OSError as error:
        raise BadInputError(error.strerror) from None
    if too_large:
        raise BadInputError(f"the file is larger than {MAX_FILE_MIB} MiB")
    return data.decode(json.detect_encoding(data))


def _parse(text: str) -> list[Any]:
    try:
        if re.match(r'\s*(\[\s*)?\{\s*"', text) and "\n---" not in text:
            return list(_json_documents(text))
        _check_yaml_size(text)
        return list(yaml.load_all(text, _Loader))
    except json.JSONDecodeError as error:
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
        yield document


def _check_yaml_size(text: str) -> None:
    """Deep nesting overflows the loader's stack, and aliases of aliases blow a small file up."""
    values = from_aliases = 0
    open_collections: list[tuple[str | None, int]] = []
    anchored_size: dict[str | None, int] = {}
    for event in yaml.parse(text, yaml.CSafeLoader):
        values += 1
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, values))
            if len(open_collections) > MAX_YAML_DEPTH:
                raise BadInputError(f"nested more than {MAX_YAML_DEPTH} levels deep")
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before = open_collections.pop()
            anchored_size[anchor] = values - values_before
        elif isinstance(event, yaml.AliasEvent):
            values += anchored_size.get(event.anchor, 0)
            from_aliases += anchored_size.get(event.anchor, 0)
            if from_aliases > MAX_VALUES_FROM_ALIASES:
                raise BadInputError(f"its aliases expand to more than {MAX_VALUES_FROM_ALIASES:,} values")


def _unwrap(document: Any, implied_kind: str) -> Iterator[dict[str, Any]]:
    if isinstance(document, list):
        for item in document:
            if item is not None:
                yield from _unwrap(item, implied_kind)
        return
    if not isinstance(document, dict):
        raise BadInputError(f"expected a Kubernetes object, found {str(document)[:40]!r}")
    kind = str(document.get("kind") or implied_kind)
    if kind.endswith("List") or (not kind and "items" in document):
        # The API server leaves `kind` out of the items of a NodeList or a PodList.
        yield from _unwrap(document.get("items") or [], kind.removesuffix("List"))
    elif _KIND.fullmatch(kind) and _READ_KINDS.get(kind.lower(), kind) == kind:
        yield document | {"kind": kind}
    elif kind:
        # Other kinds are ignored, and a mistyped one must not pass for such.
        raise BadInputError(f"{kind[:40]!r} is not a kind; write it like Node or Pod")
    else:
        raise BadInputError(f"an object has no kind; its keys are {', '.join(map(str, document))[:80]}")
