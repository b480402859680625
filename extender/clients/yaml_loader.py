"""A YAML loader that reads as kubectl does, limits nesting and aliases, and uses little memory."""

from collections.abc import Iterator
from typing import Any

import yaml
from yaml.composer import Composer
from yaml.constructor import ConstructorError, SafeConstructor

from extender.model.errors import BadInputError

MAX_DEPTH = 100
MAX_VALUES_FROM_ALIASES = 1_000_000
_ALREADY_BUILT_TAG = "built"
# kubectl reads a date, and a bare `=`, as a string.
_TAGS_READ_AS_TEXT = ("tag:yaml.org,2002:timestamp", "tag:yaml.org,2002:value")


class _Loader(Composer, yaml.CSafeLoader):
    """Parses with libyaml, but composes the YAML nodes in Python so that each can be checked."""

    def __init__(self, text: str) -> None:
        yaml.CSafeLoader.__init__(self, text)
        Composer.__init__(self)
        self._depth = self._values = self._from_aliases = 0
        self._size_of_anchored: dict[str, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Refuse nesting that would overflow the stack, and aliases that expand without bound."""
        event: Any = self.peek_event()
        values_before = self._values
        is_alias = isinstance(event, yaml.AliasEvent)
        size = self._size_of_anchored.get(event.anchor, 1) if is_alias else 1
        self._values += size
        if is_alias:
            self._from_aliases += size
        if self._from_aliases > MAX_VALUES_FROM_ALIASES:
            raise BadInputError(f"its aliases expand to more than {MAX_VALUES_FROM_ALIASES:,} values")
        if self._depth >= MAX_DEPTH and isinstance(event, yaml.CollectionStartEvent):
            raise BadInputError(f"nested more than {MAX_DEPTH} levels deep")
        if event.anchor and not is_alias:
            # A later anchor may have an earlier one's name, as where a template is used twice.
            self.anchors.pop(event.anchor, None)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        if event.anchor and not is_alias:
            self._size_of_anchored[event.anchor] = self._values - values_before
        elif self._depth <= 2 and isinstance(parent, yaml.SequenceNode) and not is_alias:
            # Nodes take ten times the memory of their values, so each item of a List is built at once.
            return yaml.ScalarNode(_ALREADY_BUILT_TAG, SafeConstructor.construct_document(self, node))
        return node

    def construct_document(self, node: yaml.Node) -> Any:
        """Refuse a repeated top-level key. Two manifests joined without `---` would lose the first."""
        if not isinstance(node, yaml.MappingNode):
            return super().construct_document(node)
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise BadInputError(
                    f"the key {key.value!r} is there twice, at line {key.start_mark.line + 1}"
                )
            seen.add(str(key.value))
        return super().construct_document(node)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        if node.tag == _ALREADY_BUILT_TAG or (
            node.tag in _TAGS_READ_AS_TEXT and isinstance(node, yaml.ScalarNode)
        ):
            return node.value
        try:
            return super().construct_object(node, deep)
        except (LookupError, ValueError):
            problem = f"{str(node.value)[:40]!r} is not a {node.tag.rpartition(':')[2]}"
            raise ConstructorError(None, None, problem, node.start_mark) from None

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Convert keys such as 80 and true to strings, as JSON requires."""
        mapping = super().construct_mapping(node, deep)
        return {
            str(key).lower() if isinstance(key, bool) else str(key): value for key, value in mapping.items()
        }


def load_all(text: str) -> Iterator[Any]:
    return yaml.load_all(text, _Loader)
