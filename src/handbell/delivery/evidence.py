"""What the checks showed, for the comment, the pull request and the summary."""

from collections.abc import Sequence
from typing import NamedTuple

from handbell.checks.files import has_changes
from handbell.checks.script import last_part
from handbell.delivery.deliverables import Delivery
from handbell.domain.ledger import Checked, Edited, HostRefused, Pushed
from handbell.domain.plan import Plan
from handbell.events.request import Request
from handbell.git.trees import changes
from handbell.report.analysis import denied_commands
from handbell.text.templating import render

OUTPUT_SHOWN = 2000  # characters


class Version(NamedTuple):
    """The commit on the forge that is nearest to what a check ran on."""

    commit: str = ""
    differences: Sequence[str] = ()


async def describe_checks(delivery: Delivery, request: Request, plan: Plan) -> None:
    """For after the work is saved."""
    services, sandbox = delivery.services, plan.sandbox
    hosts = [refused.host for refused in services.ledger.all(HostRefused)]
    denied = denied_commands(delivery.analysis.denials, has_shell=sandbox.shell)
    # Some runs of this workflow get the sandbox's shell, which an allow list would end.
    may_get_shell = sandbox.applies and not plan.tools.has_allow_list and request.mode.has_tracking_comment
    delivery.obstacles = render("delivery/obstacles.md", denied=denied, hosts=hosts, may_get_shell=may_get_shell)
    lines = []
    for checked, version in await _checks(delivery):
        script = services.secrets.redact(checked.script)
        lines.append(render("delivery/checked.md", checked=checked, script=script, version=version, sandbox=sandbox))
        if not checked.result.passed:
            delivery.failure_output = last_part(checked.result.output, OUTPUT_SHOWN)
            if (old := checked.without_change) and not old.passed and old.output != checked.result.output:
                delivery.failure_output += f"\n\nWithout the change:\n{last_part(old.output, OUTPUT_SHOWN // 2)}"
    if not lines and await _has_work(delivery):
        lines.append(render("delivery/unchecked.md", verify=request.inputs.verify, sandbox=sandbox))
    delivery.evidence = "\n\n".join(lines)


async def _checks(delivery: Delivery) -> list[tuple[Checked, Version]]:
    """The agent's last check, if it ran on the work as it ended, and the last run of `verify`. Failures last."""
    runs = delivery.services.ledger.all(Checked)
    own = [each for each in runs if each.source == "agent"]
    shown: dict[tuple[str, bool], tuple[Checked, Version]] = {}
    # A wider check that follows a proof on the same files does not displace it.
    proofs = [each for each in own if each.without_change and each.tree == own[-1].tree and own[-1].result.passed]
    for checked in (*proofs[-1:], *[each for each in runs if each.source == "verify"][-1:], *own[-1:]):
        version = await _version(delivery, checked.tree)
        if checked.is_final or (version.commit and not version.differences) or (proofs and own[-1].is_final):
            shown.setdefault((checked.script, checked.result.passed), (checked, version))
    return sorted(shown.values(), key=lambda entry: not entry[0].result.passed)


async def _has_work(delivery: Delivery) -> bool:
    if delivery.branch:
        return delivery.has_pushed or bool(delivery.patches)
    # In agent mode most runs change nothing, and those need not wait for git.
    work, edits = delivery.run.work, delivery.services.ledger.all(Edited)
    return bool(_tips(delivery) or (work and edits and await has_changes(work.worktree.baseline)))


async def _version(delivery: Delivery, tree: str) -> Version:
    if not ((work := delivery.run.work) and tree):
        return Version()
    git, committer, versions = work.worktree.baseline.git, work.clone.committer, []
    local = {theirs: ours for ours, theirs in committer.published.items()} if committer else {}
    for commit in _tips(delivery):
        if known := commit if await git.ok("cat-file", "-e", commit) else local.get(commit):
            versions.append(Version(commit, [change.path for change in await changes(git, known, tree)]))
    return min(versions, key=lambda version: len(version.differences), default=Version())


def _tips(delivery: Delivery) -> list[str]:
    """The last commit on each branch that the run has moved."""
    tips = {push.ref: push.sha for push in delivery.services.ledger.all(Pushed) if push.ref.startswith("refs/heads/")}
    return [sha for sha in tips.values() if sha.strip("0")]
