"""Which pods a Deployment's rollout is about to delete, inferred from the ages of its ReplicaSets' pods."""

from itertools import takewhile
from typing import NamedTuple

import numpy as np

from extender.arrays import Ints
from extender.model.owner import Owner
from extender.scheduler.cache.pods import PodTable

# A rollout that has created no pod for this long is paused or stuck, and its old pods are staying.
STALLED_SECONDS = 600
_NO_COLUMNS: Ints = np.zeros(0, np.intp)


class OutgoingPods(NamedTuple):
    """The old pods that rollouts are about to delete, as seen by one new pod."""

    columns: Ints
    """The columns of the bound ones."""
    own: Ints
    """The columns of those of the new pod's own Deployment, bound or held."""
    is_of_several_rollouts: bool


NO_OUTGOING_PODS = OutgoingPods(_NO_COLUMNS, _NO_COLUMNS, False)


class _Revision(NamedTuple):
    """One ReplicaSet, with its pods' columns and the creation times of its first and last pod."""

    controller: str
    columns: Ints
    first_created_at: float
    last_created_at: float


class Rollouts:
    """The Deployments that have pods in more than one ReplicaSet."""

    def __init__(self, pods: PodTable) -> None:
        self._pods = pods
        self._outgoing: dict[str, tuple[Ints, float] | None] = {}
        """By Deployment: the cached result of `_outgoing_of`, or None if it must be computed again."""

    def note_change(self, owner: Owner) -> None:
        """Call it after a pod of this owner was added to the pod table, updated or removed."""
        if not (owner.is_of_deployment or owner.parent in self._outgoing):
            return
        if len(self._pods.controllers_of.get(owner.parent, ())) > 1:
            self._outgoing[owner.parent] = None
        else:
            self._outgoing.pop(owner.parent, None)

    def outgoing_pods(self, owner: Owner | None, now: float) -> OutgoingPods:
        """The pods whose load a new pod of this owner may ignore. There are none unless it is in a rollout.

        The old pods of other rollouts are included, since a GitOps sync rolls many Deployments at once.
        """
        own = self._replaced_by_new_pod(owner, now) if owner and owner.is_of_deployment else _NO_COLUMNS
        if not (owner and len(own)):
            return NO_OUTGOING_PODS
        outgoing = [own]
        for deployment, cached in self._outgoing.items():
            if deployment != owner.parent:
                if cached is None:
                    cached = self._outgoing[deployment] = self._outgoing_of(deployment)
                columns, progressed_at = cached
                if now - progressed_at < STALLED_SECONDS:
                    outgoing.append(columns)
        columns = np.concatenate(outgoing)
        bound_columns = np.extract(~self._pods.is_held[columns], columns)
        return OutgoingPods(bound_columns, own, is_of_several_rollouts=len(columns) > len(own))

    def _replaced_by_new_pod(self, owner: Owner, now: float) -> Ints:
        """The columns of the Deployment's older pods, unless its rollout has stalled."""
        controllers = self._pods.controllers_of.get(owner.parent, [])
        if controllers in ([], [owner.controller]):
            return _NO_COLUMNS
        revisions = self._revisions(owner.parent)
        progressed_at = max(revision.last_created_at for revision in revisions)
        if owner.controller in controllers and now - progressed_at >= STALLED_SECONDS:
            return _NO_COLUMNS
        return _pods_older_than(owner.controller, revisions)

    def _outgoing_of(self, deployment: str) -> tuple[Ints, float]:
        """The columns of the Deployment's outgoing pods, and when it last created a pod."""
        revisions = self._revisions(deployment)
        growing = max(reversed(revisions), key=lambda revision: revision.last_created_at)
        return _pods_older_than(growing.controller, revisions), growing.last_created_at

    def _revisions(self, deployment: str) -> list[_Revision]:
        """The Deployment's ReplicaSets, oldest first. Those of the same second are in order of arrival."""
        revisions = []
        for controller in self._pods.controllers_of[deployment]:
            columns = self._pods.by_controller.columns((deployment, controller))
            times = self._pods.created_at[columns]
            revisions.append(_Revision(controller, columns, times.min(), times.max()))
        return sorted(revisions, key=lambda revision: revision.first_created_at)


def _pods_older_than(controller: str, revisions: list[_Revision]) -> Ints:
    """The columns of the pods of the revisions that come before the controller's."""
    older = takewhile(lambda revision: revision.controller != controller, revisions)
    return np.concatenate([_NO_COLUMNS, *(revision.columns for revision in older)])
