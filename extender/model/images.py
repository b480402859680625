"""The images that are large enough for a pod to wait for, and which of them a pod runs."""

from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

from extender.model import api

LARGE_BYTES = 500_000_000
# No image can have such a name, so a snapshot may give the key in the name's place.
_KEY_PREFIX = "#"


class Image(NamedTuple):
    """A large image that a node has pulled."""

    key: str
    """Its name, as `image_key` hashes it."""
    size: int
    """Bytes."""


def large_images(status: api.NodeStatus) -> tuple[Image, ...]:
    """A node lists an image under its digest and under each of its tags, and a pod may ask by any."""
    sizes = {
        image_key(name): image.size_bytes
        for image in status.images or ()
        if image.size_bytes and image.size_bytes >= LARGE_BYTES
        for name in image.names or ()
    }
    return tuple(map(Image._make, sizes.items()))


def images_of(spec: api.PodSpec) -> set[str]:
    """Return the keys of the images that the pod runs."""
    containers = [*(spec.containers or ()), *(spec.init_containers or ())]
    # No registry takes a longer name, and the cache of keys would keep it.
    return {image_key(container.image[:512]) for container in containers if container.image}


@lru_cache(maxsize=8192)
def image_key(name: str) -> str:
    """Return a short hash of an image name. Equivalent spellings have the same, and it hides the name."""
    if name.startswith(_KEY_PREFIX):
        return name
    path, _, digest = name.removeprefix("docker.io/").removeprefix("library/").partition("@")
    folder, _, last = path.rpartition("/")
    repository, _, tag = last.partition(":")
    spelled = f"{folder}/{repository}:{digest or tag or 'latest'}"
    return _KEY_PREFIX + blake2b(spelled.encode(), digest_size=8).hexdigest()
