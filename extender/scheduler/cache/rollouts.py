"""Which pods a Deployment's rollout is about to delete, told from the ages of its ReplicaSets' pods."""

from itertools import takewhile
from typing import NamedTuple

import numpy as np

from extender.arrays import Ints
from extender.model.owner import Owner
from extender.scheduler.cache.pods import PodTable

# A rollout that has made no pod for this long is paused or stuck, and its old pods are staying.
STANDSTILL_SECONDS = 600
_NONE: Ints = np.zeros(0, np.intp)


class Leaving(NamedTuple):
    columns: Ints
    own: Ints
    """These are of the new pod's own Deployment."""
    is_of_several_rollouts: bool


NONE_LEAVING = Leaving(_NONE, _NONE, False)


class _Revision(NamedTuple):
    """This is one ReplicaSet, with the times at which its oldest and newest pods were made."""

    controller: str
    columns: Ints
    oldest: float
    newest: float


class Rollouts:
    def __init__(self, pods: PodTable) -> None:
        self._pods = pods
        self._leaving: dict[str, tuple[Ints, float] | None] = {}
        """Each Deployment with several ReplicaSets has its leaving pods, and when it last made one."""

    def note_change(self, owner: Owner) -> None:
        """Call this after a pod of this owner has been put in the table or taken out."""
        if not (owner.rolls or owner.parent in self._leaving):
            return
        if len(self._pods.controllers_of.get(owner.parent, ())) > 1:
            self._leaving[owner.parent] = None
        else:
            self._leaving.pop(owner.parent, None)

    def leaving_before(self, owner: Owner | None, now: float) -> Leaving:
        """Give the bound pods that a new pod of this owner need not count.

        If it is part of a rollout, they are the old pods of every rollout, since a sync rolls many at once.
        """
        own = self._replaced_by_new_pod(owner, now) if owner and owner.rolls else _NONE
        if not (owner and len(own)):
            return NONE_LEAVING
        leaving = [own]
        for deployment, known in self._leaving.items():
            if deployment != owner.parent:
                columns, moved_at = self._leaving[deployment] = known or self._leaving_of(deployment)
                if now - moved_at < STANDSTILL_SECONDS:
                    leaving.append(columns)
        columns = np.concatenate(leaving)
        return Leaving(np.extract(~self._pods.is_held[columns], columns), own, len(columns) > len(own))

    def _replaced_by_new_pod(self, owner: Owner, now: float) -> Ints:
        controllers = self._pods.controllers_of.get(owner.parent, [])
        if controllers in ([], [owner.controller]):
            return _NONE
        revisions = self._revisions(owner.parent)
        if owner.controller in controllers and now - max(r.newest for r in revisions) >= STANDSTILL_SECONDS:
            return _NONE
        return _older_than(owner.controller, revisions)

    def _leaving_of(self, deployment: str) -> tuple[Ints, float]:
        revisions = self._revisions(deployment)
        growing = max(reversed(revisions), key=lambda revision: revision.newest)
        return _older_than(growing.controller, revisions), growing.newest

    def _revisions(self, deployment: str) -> list[_Revision]:
        """The oldest comes first. Times are in whole seconds, and a tie goes to the one that came first."""
        revisions = []
        for controller in self._pods.controllers_of[deployment]:
            columns = self._pods.by_controller.columns((deployment, controller))
            times = self._pods.created_at[columns]
            revisions.append(_Revision(controller, columns, times.min(), times.max()))
        return sorted(revisions, key=lambda revision: revision.oldest)


def _older_than(controller: str, revisions: list[_Revision]) -> Ints:
    older = takewhile(lambda revision: revision.controller != controller, revisions)
    return np.concatenate([_NONE, *(revision.columns for revision in older)])
