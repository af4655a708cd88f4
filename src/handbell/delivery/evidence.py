"""What the checks showed, for the comment, the pull request and the summary."""

from collections.abc import Sequence
from dataclasses import dataclass

from handbell.checkout.state import Checkout
from handbell.checks.script import last_part
from handbell.delivery.deliverables import Deliverables, DeliveryStatus
from handbell.domain.ledger import Checked, Edited, HostRefused, Pushed
from handbell.domain.plan import Plan
from handbell.events.request import Request
from handbell.git.trees import changes
from handbell.report.analysis import analyse, denied_commands
from handbell.runner.services import Services
from handbell.text.templating import render
from handbell.work.contents import has_changes

OUTPUT_SHOWN = 2000  # characters


@dataclass(frozen=True)
class Version:
    """The commit on the forge that is nearest to what a check ran on."""

    commit: str = ""
    differences: Sequence[str] = ()


@dataclass(frozen=True)
class Evidence:
    services: Services
    deliverables: Deliverables
    status: DeliveryStatus

    async def write(self, request: Request, plan: Plan) -> None:
        """For after the work is saved."""
        status, sandbox = self.status, plan.sandbox
        denials = analyse(self.deliverables.transcript.messages, self.services.job.platform.lacks).denials
        denied = denied_commands(denials, has_shell=sandbox.shell)
        hosts = [refused.host for refused in self.services.ledger.all(HostRefused)]
        # Some runs of this workflow get the sandbox's shell, which an allow list would end.
        may_get_shell = sandbox.applies and not plan.tools.has_allow_list and request.mode.has_tracking_comment
        status.obstacles = render("delivery/obstacles.md", denied=denied, hosts=hosts, may_get_shell=may_get_shell)
        lines, lacking = [], {"withheld": sandbox.withheld_variables, "logins": sandbox.removed_logins}
        for checked, version in await self._checks():
            script = self.services.secrets.redact(checked.script)
            lines += [render("delivery/checked.md", checked=checked, script=script, version=version, **lacking)]
            if not checked.result.passed:
                status.failure_output = last_part(checked.result.output, OUTPUT_SHOWN)
                if (old := checked.without_change) and not old.passed and old.output != checked.result.output:
                    status.failure_output += f"\n\nWithout the change:\n{last_part(old.output, OUTPUT_SHOWN // 2)}"
        if not lines and await self._has_work():
            is_unconfined_fork = sandbox.fork and not sandbox.applies
            lines += [
                render(
                    "delivery/unchecked.md",
                    has_verify=bool(request.inputs.verify),
                    is_unconfined_fork=is_unconfined_fork,
                )
            ]
        status.evidence = "\n\n".join(lines)

    async def _checks(self) -> list[tuple[Checked, Version]]:
        """The agent's last check, if it ran on the work as it ended, and the last run of `verify`. Failures last."""
        runs = self.services.ledger.all(Checked)
        own = [each for each in runs if each.source == "agent"]
        shown: dict[tuple[str, bool], tuple[Checked, Version]] = {}
        # A wider check that follows a proof on the same files does not displace it.
        proofs = [each for each in own if each.without_change and each.tree == own[-1].tree and own[-1].result.passed]
        for checked in (*proofs[-1:], *[each for each in runs if each.source == "verify"][-1:], *own[-1:]):
            version = await self._version(checked)
            if checked.is_final or (version.commit and not version.differences) or (proofs and own[-1].is_final):
                shown.setdefault((checked.script, checked.result.passed), (checked, version))
        return sorted(shown.values(), key=lambda entry: not entry[0].result.passed)

    async def _has_work(self) -> bool:
        ledger, work, status = self.services.ledger, self.deliverables.work, self.status
        if work and work.branch:
            delivered = status.delivered
            has_commits = delivered and (delivered.last_pushed != work.branch.start or delivered.side_branches)
            return bool(has_commits or status.patches)
        # In agent mode most runs change nothing, and those need not wait for git.
        found, edits = self._found, ledger.all(Edited)
        return bool(self._pushed or (found and edits and await has_changes(found, edits)))

    async def _version(self, checked: Checked) -> Version:
        if not (self._found and checked.tree):
            return Version()
        git, versions = self._found.git, []
        committer = self.deliverables.work.clone.committer if self.deliverables.work else None
        local = {theirs: ours for ours, theirs in committer.published.items()} if committer else {}
        for commit in self._pushed:
            known = commit if await git.ok("cat-file", "-e", commit) else local.get(commit)
            if known:
                versions.append(Version(commit, [change.path for change in await changes(git, known, checked.tree)]))
        return min(versions, key=lambda version: len(version.differences), default=Version())

    @property
    def _pushed(self) -> list[str]:
        """The last commit on each branch that the run has moved."""
        tips = {push.ref: push.sha for push in self.services.ledger.all(Pushed) if push.ref.startswith("refs/heads/")}
        return [sha for sha in tips.values() if sha.strip("0")]

    @property
    def _found(self) -> Checkout | None:
        return self.deliverables.work.worktree.baseline if self.deliverables.work else None
