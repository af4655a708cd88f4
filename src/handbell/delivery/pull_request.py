"""The title and text of the pull request that handbell opens, or offers by a link."""

import asyncio
import re
from functools import partial
from pathlib import Path
from urllib.parse import quote, urlencode

from handbell.boot.paths import read_plain
from handbell.delivery.deliverables import Delivery
from handbell.domain.job import Job
from handbell.forge.errors import ForgeError
from handbell.git.history import tracking
from handbell.text.inert import closed_by, inert, inert_markdown
from handbell.text.marker import outgoing
from handbell.text.sanitise import sanitise_line
from handbell.text.split import split
from handbell.text.templating import render

TITLE_LIMIT = 120
# The event's name in a workflow, but not in an expression or a comment.
_ON_PULL_REQUEST = re.compile(rb"(?m)^[^#=(\n]*(?<![\w.])pull_request(?![\w.])")
# Oldest first, and without handbell's own, which have this trailer.
_AGENTS_COMMITS = ("--reverse", "--no-merges", "--first-parent", "--invert-grep", "--basic-regexp", "--grep=^Run: http")


async def describe_work(delivery: Delivery) -> None:
    """Finds the title for a pull request, and the issues that the agent's commits close when they are merged."""
    work, branch, delivered = delivery.run.work, delivery.branch, delivery.delivered
    if not (work and work.request.subject and branch and delivered):
        return
    git, commit, base = work.clone.checkout.git, delivered.work.head_with_edits, tracking(branch.base)
    log = partial(git, "log", "--no-show-signature", "--ignore-missing")
    if commit != branch.start and commit not in delivered.unsaved:  # an outsider's text may have suggested the issues
        own, commits = await asyncio.gather(
            git.find("config", "user.email"), log("-z", "--format=%ae %B", commit, "--not", branch.start, base, "--")
        )
        messages = "\n".join(each.removeprefix(own) for each in commits.split("\0") if each.startswith(f"{own} "))
        delivery.closes = [each for each in closed_by(messages) if each != f"#{work.request.subject.number}"]
    if delivery.branch_to_continue[0]:
        # The agent's first commit that a pull request would bring. One that exists has those that are pushed.
        start = branch.start if branch.is_own else delivered.last_pushed
        since = branch.is_own and branch.tip and await git.find("merge-base", base, start)  # earlier runs' commits too
        subjects = await log("--format=%s", *_AGENTS_COMMITS, commit, "--not", since or start, base, "--")
        paths = [] if subjects else await git.paths("diff-tree", "-r", "--name-only", start, commit)
        delivery.work_title = subjects.partition("\n")[0] or render("delivery/pull_request_title.txt", paths=paths)


async def open_pull_request(delivery: Delivery) -> None:
    work, branch, (head, base) = delivery.run.work, delivery.branch, delivery.branch_to_continue
    if not (work and branch and head == branch.name and delivery.outcome.succeeded) or delivery.pull_request_url:
        return
    if (wanted := work.request.inputs.create_pull_request) != "false":
        title, body = propose(delivery, delivery.answer)
        try:
            delivery.pull_request_url = await work.clone.forge.open_pull_request(
                head=head, base=base, title=title, body=body, draft=wanted == "draft"
            )
        except ForgeError as error:
            delivery.notes.append(f"The pull request was not opened. {error}")
            raise


def propose(delivery: Delivery, answer: str = "") -> tuple[str, str]:
    """The title and the text. The agent may repeat an outsider's words, so only handbell's line refers to an issue."""
    request, work, redact = delivery.run.request, delivery.run.work, delivery.services.secrets.redact
    assert request and request.subject
    line = redact(sanitise_line(delivery.work_title)).strip()
    title = inert(line if len(line) <= TITLE_LIMIT else f"{line[: TITLE_LIMIT - 1]}…")
    elsewhere = delivery.services.job.repository if work and work.clone.is_foreign else ""
    values = {"subject": request.subject, "repository": elsewhere, "evidence": redact(delivery.evidence)}
    text = render("delivery/pull_request.md", **values, answer=inert_markdown(outgoing(answer, redact)))
    return title or f"Changes for {request.subject.noun} {request.subject.number}", split(text)[0]


def link(delivery: Delivery, job: Job, base: str, head: str) -> str:
    title, body = propose(delivery)
    query = urlencode({"quick_pull": 1, "title": title, "body": body}, quote_via=quote)
    return f"{job.page}/compare/{quote(base)}...{quote(head)}?{query}"


def holds_ci(job: Job, token: str, root: Path | None) -> bool:
    """Whether CI waits for an approval after `token` has updated a pull request. Only GitHub's cloud offers it."""
    if not (root and token == job.token and (job.host == "github.com" or job.host.endswith(".ghe.com"))):
        return False
    return any(_ON_PULL_REQUEST.search(read_plain(path, 1 << 20)) for path in root.glob(".github/workflows/*.y*ml"))
