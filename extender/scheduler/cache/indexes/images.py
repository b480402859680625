"""Which nodes have each large image."""

from array import array
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from extender.arrays import Floats, Ints
from extender.model.images import Image


class _Entry(NamedTuple):
    """One image, and the columns of the nodes that have it."""

    image: Image
    columns: "array[int]"


class ImageIndex:
    """The nodes that have each large image, by the image's key."""

    def __init__(self) -> None:
        self._entries: dict[str, _Entry] = {}

    def put(self, column: int, images: tuple[Image, ...], before: tuple[Image, ...]) -> tuple[Image, ...]:
        """Replace a node's images. Returns `images`, with the copies that all nodes share, to save memory."""
        new_keys = {image.key for image in images}
        old_keys = {image.key for image in before}
        for key in old_keys - new_keys:
            self._entries[key].columns.remove(column)
            if not self._entries[key].columns:
                del self._entries[key]
        for image in images:
            if image.key not in old_keys:
                self._entries.setdefault(image.key, _Entry(image, array("i"))).columns.append(column)
        deduplicated = []
        for image in images:
            shared = self._entries[image.key].image
            deduplicated.append(shared if shared == image else image)
        return tuple(deduplicated)

    def bytes_to_pull(self, keys: Iterable[str], columns: Ints, capacity: int) -> Floats | None:
        """The bytes of the images that each node lacks, or None if no node has any of them.

        An image that no node has is left out: its size is unknown, and it costs every node the same.
        `capacity` is that of the node table.
        """
        entries = [self._entries[key] for key in keys if key in self._entries]
        if not entries:
            return None
        bytes_present = np.zeros(capacity)
        for image, node_columns in entries:
            bytes_present[np.array(node_columns)] += image.size
        return float(sum(entry.image.size for entry in entries)) - bytes_present[columns]
