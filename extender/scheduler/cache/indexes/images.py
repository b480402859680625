"""Which nodes have each large image."""

from array import array
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from extender.arrays import Floats, Ints
from extender.model.images import Image


class _Entry(NamedTuple):
    image: Image
    columns: "array[int]"


class ImageIndex:
    def __init__(self) -> None:
        self._entries: dict[str, _Entry] = {}

    def put(self, column: int, images: tuple[Image, ...], before: tuple[Image, ...]) -> tuple[Image, ...]:
        """Note what the node has now. Give the same back as the one copy that all nodes share."""
        has, had = {image.key for image in images}, {image.key for image in before}
        for key in had - has:
            self._entries[key].columns.remove(column)
            if not self._entries[key].columns:
                del self._entries[key]
        for image in images:
            if image.key not in had:
                self._entries.setdefault(image.key, _Entry(image, array("i"))).columns.append(column)
        shared = (self._entries[image.key].image for image in images)
        return tuple([one if one == own else own for one, own in zip(shared, images, strict=True)])

    def bytes_to_pull(self, keys: Iterable[str], columns: Ints, capacity: int) -> Floats | None:
        """An image that no node has is of unknown size, and costs every node the same."""
        entries = [self._entries[key] for key in keys if key in self._entries]
        if not entries:
            return None
        present = np.zeros(capacity)
        for image, homes in entries:
            present[np.array(homes)] += image.size
        return float(sum(entry.image.size for entry in entries)) - present[columns]
