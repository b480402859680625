"""The former name of `ObjectStore`, which `model/disruption/floor.py` still imports."""

from extender.model.admission.object_store import ObjectStore

References = ObjectStore
