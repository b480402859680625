"""`plimsoll rightsize -o values`: a YAML document for each container that changes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import yaml

from extender.commands.rightsize.advice import Advice
from extender.commands.rightsize.output import details, summary
from extender.commands.rightsize.output.yaml_patches import as_comments
from extender.commands.rightsize.patches.objects import new_resources, resources_of
from extender.commands.rightsize.results import Rightsizing
from extender.commands.rightsize.rightsize import why_no_patch
from extender.commands.rightsize.workloads import long_running_containers
from extender.model import api
from extender.model.admission.managers import release_of


def as_values(result: Rightsizing, all_advice: Iterable[Advice]) -> str:
    """The release with the largest saving for one workload comes first."""
    by_release = defaultdict(list)
    injected = []
    for advice in all_advice:
        workload = advice.workload
        release = release_of(workload.namespace, workload.labels, workload.annotations)
        by_release[release or "No Helm release or Argo CD application"].append(advice)
        injected += [
            f"{workload.key} ({name}) has no block: {why_no_patch(advice, name)}."
            for name in advice.requests
            if name in workload.injected
        ]
    return as_comments([summary.headline(result), *injected, *details.warnings(result)]) + "".join(
        document
        for release, its_advice in by_release.items()
        for advice in its_advice
        for document in _documents(release, advice)
    )


def _documents(release: str, advice: Advice) -> Iterator[str]:
    workload = advice.workload
    changed = [
        container
        for container in long_running_containers(workload.declared)
        if container.name in advice.requests
    ]
    for container in changed:
        owner = f", set in {workload.operator}" if workload.operator else ""
        heading = as_comments([release, f"{workload.key}, container {container.name}{owner}"])
        hpa = as_comments(_hpa_lines(advice)) if container is changed[-1] else ""
        yield f"---\n{heading}{_blocks(advice, container)}{hpa}"


def _blocks(advice: Advice, container: api.Container) -> str:
    """The whole of `resources`, so that it can replace the old block, and then that in comments."""
    old = resources_of(container)
    new = old | {
        section: old.get(section, {}) | quantities
        for section, quantities in new_resources(advice, container.name).items()
    }
    new_text, old_text = (yaml.safe_dump({"resources": block}, sort_keys=False) for block in (new, old))
    return new_text + as_comments(["To undo:", *old_text.splitlines()])


def _hpa_lines(advice: Advice) -> Iterator[str]:
    for target, percent in advice.targets.items():
        assert advice.hpa
        which = f"its CPU target for {target.container}" if target.container else "its CPU target"
        yield f"HPA {advice.hpa.metadata.name}: set {which} to {percent}% (to undo, {target.percent}%)."
