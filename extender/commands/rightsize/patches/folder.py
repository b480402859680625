"""`--output-dir`: a patch and its undo for each object. None is removed, as a kustomization may list it."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from extender import logs
from extender.commands.rightsize.advice import Advice
from extender.commands.rightsize.autoscalers import Autoscalers
from extender.commands.rightsize.patches.files import ForeignPathError, read_own, write_all
from extender.commands.rightsize.patches.merging import PatchAndUndo, merged
from extender.commands.rightsize.patches.objects import Patchable, Values, is_about_cpu, patchables
from extender.commands.rightsize.workloads import Workload
from extender.commands.shared import words
from extender.model.errors import PlimsollError

_PATCHES, _UNDO = "patches", "undo"
_ADVISED = "# Advised so far: "


@dataclass(frozen=True)
class _Stored:
    """An object, and the text of its two files. None is a file that does not exist."""

    patchable: Patchable
    patch_text: str | None
    undo_text: str | None

    def parsed(self) -> PatchAndUndo:
        patch, undo = (
            self.patchable.values_in(yaml.safe_load(text)) if text else {}
            for text in (self.patch_text, self.undo_text)
        )
        if not self.undo_text:
            return PatchAndUndo(patch, undo, {field: [value] for field, value in patch.items()})
        advised = json.loads(self.undo_text.partition("\n")[0].removeprefix(_ADVISED))
        return PatchAndUndo(patch, undo, advised).without_restated()


def write_patches(
    folder: Path, workloads: Iterable[Workload], all_advice: Sequence[Advice], autoscalers: Autoscalers
) -> int:
    """Bring the files of these workloads up to date, and return how many patches changed.

    The files of any other workload stay as they are. If one file may not be written, none is.
    """
    advice_by_key = {advice.workload.key: advice for advice in all_advice}
    texts: dict[tuple[str, ...], str] = {}
    readable, refusals = [], []
    try:
        for workload in workloads:
            advice = advice_by_key.get(workload.key)
            objects = patchables(workload, autoscalers.horizontal(workload))
            try:
                readable.append((workload, advice, [_read(folder, patchable) for patchable in objects]))
            except ForeignPathError as error:
                if advice and objects[0].advised(advice):
                    refusals.append(str(error))
        if refusals:
            causes = words.list_names(list(dict.fromkeys(refusals)), 5)
            raise PlimsollError(
                f"nothing was written: {causes}. Move what is in the way, --exclude its workload, "
                "or give another --output-dir"
            )
        for workload, advice, stored in readable:
            texts.update(_new_texts(workload, advice, stored))
        write_all(folder, texts)
    except OSError as error:
        path = logs.printable(str(error.filename or folder))
        raise PlimsollError(f"--output-dir cannot be written: {path}: {error.strerror}") from None
    _warn_of_limits([advice.workload for advice in all_advice if not advice.workload.operator])
    return sum(parts[0] == _PATCHES for parts in texts)


def _path(top: str, patchable: Patchable) -> tuple[str, ...]:
    return top, patchable.namespace, f"{patchable.kind.lower()}-{patchable.name}.yaml"


def _read(folder: Path, patchable: Patchable) -> _Stored:
    return _Stored(patchable, *(read_own(folder, _path(top, patchable)) for top in (_PATCHES, _UNDO)))


def _new_texts(
    workload: Workload, advice: Advice | None, objects: Sequence[_Stored]
) -> Iterator[tuple[tuple[str, ...], str]]:
    """The files that change, of a workload and its HPA. An undo comes before its patch."""
    parsed = [(stored, stored.parsed()) for stored in objects]
    if _is_half_applied(parsed):
        logs.warning(
            "only one of a workload and its HPA is patched, so their files are kept: apply or undo the other",
            workload=workload.key,
        )
        return
    for stored, earlier in parsed:
        patchable = stored.patchable
        new = merged(earlier, patchable.current, patchable.advised(advice) if advice else {})
        if not (new.patch or stored.patch_text):
            continue
        _warn_of_losses(stored, earlier, new)
        undo_text = f"{_ADVISED}{json.dumps(new.advised)}\n{_as_yaml(patchable, new.undo)}"
        if undo_text != stored.undo_text:
            yield _path(_UNDO, patchable), undo_text
        if (patch_text := _as_yaml(patchable, new.patch)) != stored.patch_text:
            yield _path(_PATCHES, patchable), patch_text


def _as_yaml(patchable: Patchable, values: Values) -> str:
    return yaml.safe_dump(patchable.patch({**patchable.restated, **values}), sort_keys=False)


def _is_half_applied(objects: Sequence[tuple[_Stored, PatchAndUndo]]) -> bool:
    """In that state the HPA scales at the wrong use, and new advice would take that for what is wanted."""
    states = [
        (earlier, {name: value for name, value in stored.patchable.current.items() if is_about_cpu(name)})
        for stored, earlier in objects
    ]
    return any(earlier.is_applied(cpu) for earlier, cpu in states) and any(
        earlier.is_pending(cpu) for earlier, cpu in states
    )


def _warn_of_losses(stored: _Stored, earlier: PatchAndUndo, new: PatchAndUndo) -> None:
    key = stored.patchable.key
    if dropped := [name for name in earlier.patch if name not in new.patch]:
        logs.warning(
            "a change that is neither applied nor advised now has left its patch",
            object=key,
            fields=", ".join(dropped),
        )
    if not stored.undo_text and earlier.is_applied(stored.patchable.current):
        logs.warning("an applied patch had no undo, so the new one goes back only to today", object=key)
    for name, value in earlier.undo.items():
        if name in new.undo and not earlier.is_original(name, new.undo[name]):
            logs.warning(
                "someone else changed a field, so the undo now has their value",
                object=key,
                field=name,
                was=value,
            )


def _warn_of_limits(workloads: Sequence[Workload]) -> None:
    if unread := [workload.key for workload in workloads if not workload.template]:
        logs.warning(
            "their templates were not read, so the undo has their pods' values",
            workloads=words.list_names(unread, 3),
        )
    if from_helm := [workload.key for workload in workloads if workload.is_from_helm]:
        logs.warning(
            "a patch can make the next helm upgrade fail: use -o values",
            workloads=words.list_names(from_helm, 3),
        )
