"""The title and text of the pull request that handbell opens, or offers by a link."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlencode

from handbell.boot.paths import read_plain
from handbell.domain.event import Subject
from handbell.domain.job import Job
from handbell.domain.ledger import Ledger, Published
from handbell.domain.plan import Branch
from handbell.git.command import Git
from handbell.git.history import tracking
from handbell.text.inert import closed_by, inert, inert_markdown
from handbell.text.marker import outgoing
from handbell.text.sanitise import sanitise_line
from handbell.text.split import split
from handbell.text.templating import render

TITLE_LIMIT = 120
# The event's name in a workflow, but not in an expression or a comment.
_ON_PULL_REQUEST = re.compile(rb"(?m)^[^#=(\n]*(?<![\w.])pull_request(?![\w.])")
_NOT_HANDBELLS = ("--invert-grep", "--basic-regexp", "--grep=^Run: http")  # the trailer of its own commits


@dataclass(frozen=True, kw_only=True)
class Proposal:
    """The agent may repeat an outsider's words, so only handbell's own line refers to an issue."""

    subject: Subject
    elsewhere: str  # the subject's repository, if the work is in another
    work_title: str
    evidence: str
    redact: Callable[[str], str]

    @property
    def title(self) -> str:
        line = self.redact(sanitise_line(self.work_title)).strip()
        cut = line if len(line) <= TITLE_LIMIT else f"{line[: TITLE_LIMIT - 1]}…"
        return inert(cut) or f"Changes for {self.subject.noun} {self.subject.number}"

    def body(self, answer: str = "") -> str:
        values = {"subject": self.subject, "repository": self.elsewhere, "evidence": self.redact(self.evidence)}
        text = render("delivery/pull_request.md", **values, answer=inert_markdown(outgoing(answer, self.redact)))
        return split(text)[0]

    def link(self, job: Job, base: str, head: str) -> str:
        query = urlencode({"quick_pull": 1, "title": self.title, "body": self.body()}, quote_via=quote)
        return f"{job.page}/compare/{quote(base)}...{quote(head)}?{query}"


async def title_of_work(git: Git, branch: Branch, commit: str, *, last_pushed: str) -> str:
    """The subject of the agent's first commit that a pull request would bring, or else the files.

    On a pull request's own branch, only the commits after `last_pushed` count, since it has the others already.
    """
    start, base = branch.start if branch.is_own else last_pushed, tracking(branch.base)
    since = branch.is_own and branch.tip and await git.find("merge-base", base, start)  # earlier runs' commits too
    options = ("--reverse", "--no-merges", "--first-parent", "--no-show-signature", "--format=%s", "--ignore-missing")
    subjects = await git("log", *options, *_NOT_HANDBELLS, commit, "--not", since or start, base, "--")
    if subjects:
        return subjects.partition("\n")[0]
    paths = await git.paths("diff-tree", "-r", "--name-only", start, commit)
    return render("delivery/pull_request_title.txt", paths=paths)


async def closed_by_commits(git: Git, branch: Branch, commit: str, *, besides: int) -> list[str]:
    """The issues that the agent's commits close when they are merged. An outsider's text may have suggested them."""
    email = await git.find("config", "user.email")
    options = ("--no-show-signature", "--format=%B", "--ignore-missing", "--fixed-strings", f"--author={email}")
    messages = await git("log", *options, commit, "--not", branch.start, tracking(branch.base), "--")
    return [each for each in closed_by(messages) if each != f"#{besides}"]


def opened_by_agent(ledger: Ledger) -> str:
    """The address of the last pull request that the agent opened, if it did."""
    return next((each.url for each in reversed(ledger.all(Published)) if each.opens_pull and each.url), "")


def holds_ci(job: Job, token: str, root: Path | None) -> bool:
    """Whether CI waits for an approval after `token` has updated a pull request. Only GitHub's cloud offers it."""
    if not (root and token == job.token and (job.host == "github.com" or job.host.endswith(".ghe.com"))):
        return False
    return any(_ON_PULL_REQUEST.search(read_plain(path, 1 << 20)) for path in root.glob(".github/workflows/*.y*ml"))
