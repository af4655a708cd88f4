"""What handbell saw of the work being tested, for the comment, the pull request and the summary."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from handbell.agent.script import last_part
from handbell.claude.shell import ShellCommand, split_commands
from handbell.delivery.debts import Debts, OwedEvidence
from handbell.delivery.receipt import Receipt
from handbell.domain.evidence import Checked, Contents, Ran
from handbell.domain.ledger import Edited, HostRefused, Ledger, Pushed
from handbell.domain.platform import Platform
from handbell.report.analysis import analyse
from handbell.report.denials import denied_commands
from handbell.templating import render
from handbell.workspace.checkout import Checkout
from handbell.workspace.contents import has_changes, read_contents
from handbell.workspace.trees import changes

OUTPUT_SHOWN = 2000  # characters
LINES_SHOWN = 4
COMMANDS_SHOWN = 3
WORDS_SHOWN = 8
_OPTION = re.compile(r"-[A-Za-z]|--[a-z-]{1,30}")
_PATH = re.compile(r"\w[\w./-]{0,79}")


@dataclass(frozen=True)
class Version:
    """The commit on the forge that is nearest to what `verify` ran on."""

    commit: str = ""
    differences: Sequence[str] = ()


@dataclass
class Evidence:
    debts: Debts
    ledger: Ledger
    receipt: Receipt
    platform: Platform
    _contents: Contents | None = None

    async def look(self) -> None:
        """For before the work is saved, which may change the checkout."""
        if self._found and self.ledger.last(Ran) and not self.ledger.last(Checked):
            self._contents = await read_contents(self._found, self.ledger.all(Edited))

    async def write(self, owed: OwedEvidence) -> None:
        """For after it is saved."""
        receipt = self.receipt
        denials = analyse(self.debts.transcript.messages, self.platform.lacks).denials
        denied = denied_commands(denials, has_shell=owed.has_shell)
        hosts = [refused.host for refused in self.ledger.all(HostRefused)]
        receipt.obstacles = render(
            "delivery/obstacles.md", denied=denied, hosts=hosts, may_get_shell=owed.may_get_shell
        )
        if checked := self.ledger.last(Checked):
            receipt.evidence = render(
                "delivery/verified.md",
                check=checked,
                script=_shown(split_commands(owed.verify), owed.cwd),
                version=await self._version(checked),
            )
            receipt.failure_output = "" if checked.passed else last_part(checked.output, OUTPUT_SHOWN)
        elif await self._has_work():
            was_rebased = bool(receipt.delivered and receipt.delivered.was_rebased)
            receipt.evidence = render(
                "delivery/tested.md",
                results=list(dict(self._results(owed.cwd)).items())[-LINES_SHOWN:],
                has_verify=bool(owed.verify),
                was_rebased=was_rebased,
                has_left_out=bool(receipt.left_out),
            )

    async def _has_work(self) -> bool:
        ledger, work, receipt = self.ledger, self.debts.work, self.receipt
        if work and work.branch:
            delivered = receipt.delivered
            has_commits = delivered and (delivered.safe != work.branch.start or delivered.side_branches)
            return bool(has_commits or receipt.patches)
        if not (self._found and (ledger.last(Edited) or ledger.last(Ran) or ledger.last(Pushed))):
            return False
        return bool(self._pushed) or await has_changes(self._found, ledger.all(Edited), "")

    def _results(self, cwd: Path) -> Iterator[tuple[str, int | None]]:
        """Each command line that ran on the files as the agent left them, with the exit code that can be believed."""
        for ran in self.ledger.all(Ran):
            if not (self._contents and ran.after.has_same_work(self._contents)):
                continue
            commands = split_commands(ran.line)
            edits = [index for index, command in enumerate(commands) if command.changes_files]
            if not ran.before.has_same_work(ran.after):
                commands = commands[edits[-1] + 1 :] if edits else []
            elif any(command.switches_files for command in commands):  # there and back, as with a stash
                continue
            if tests := [command for command in commands if command.may_test]:
                is_seen = all(command.decides for command in tests)
                yield _shown(tests, cwd), ran.code if is_seen else None

    async def _version(self, checked: Checked) -> Version:
        if not (self._found and checked.tree):
            return Version()
        git, versions = self._found.git, []
        committer = self.debts.work.clone.committer if self.debts.work else None
        local = {theirs: ours for ours, theirs in committer.published.items()} if committer else {}
        for commit in self._pushed:
            known = commit if await git.ok("cat-file", "-e", commit) else local.get(commit)
            if known:
                versions.append(Version(commit, [change.path for change in await changes(git, known, checked.tree)]))
        return min(versions, key=lambda version: len(version.differences), default=Version())

    @property
    def _pushed(self) -> list[str]:
        """The last commit on each branch that the run has moved."""
        tips = {push.ref: push.sha for push in self.ledger.all(Pushed) if push.ref.startswith("refs/heads/")}
        return [sha for sha in tips.values() if sha.strip("0")]

    @property
    def _found(self) -> Checkout | None:
        return self.debts.worktree.baseline if self.debts.worktree else None


def _shown(commands: Sequence[ShellCommand], cwd: Path) -> str:
    """The commands that matter, without any word that may be a secret."""
    chosen = [command for command in commands if command.may_test] or commands
    texts = [_without_data(command, cwd) for command in chosen[:COMMANDS_SHOWN]]
    return "; ".join([*texts, "…"] if chosen[COMMANDS_SHOWN:] else texts)


def _without_data(command: ShellCommand, cwd: Path) -> str:
    action = command.action.split()
    shown = action[:1]
    for word in command.words[command.words.index(action[0]) + 1 :]:
        is_module = shown[0].startswith("python") and shown[-1] == "-m"
        is_name = _PATH.fullmatch(word) and (is_module or os.path.lexists(cwd / word))
        text = word if len(shown) < WORDS_SHOWN and (word in action or is_name or _OPTION.fullmatch(word)) else "…"
        if not text == shown[-1] == "…":
            shown.append(text)
    return " ".join(shown)
