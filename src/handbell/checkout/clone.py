"""The checkout, the repository that its work goes to, and whether its code comes from a fork."""

import asyncio
import re
from dataclasses import dataclass, replace
from itertools import islice

from handbell.boot.paths import read_plain
from handbell.boot.prefetch import Prefetch
from handbell.checkout.state import Checkout
from handbell.domain.job import Job
from handbell.domain.thread import Event, PullRequest
from handbell.forge.errors import Forbidden, NotFound
from handbell.forge.protocol import Forge
from handbell.forge.write_gate import WriteGate
from handbell.git.api_commits import ApiCommitter
from handbell.git.history import History
from handbell.runner.processes import Processes

PULLS_LOOKED_UP = 5
_PULL_REF = re.compile(r"refs/(?:remotes/)?pull/(\d+)/(?:head|merge)")
_MAX_FILE_BYTES = 1 << 20


@dataclass(frozen=True)
class Clone:
    checkout: Checkout
    history: History
    forge: Forge
    is_foreign: bool  # of a repository that is neither the job's nor the one that the event's code comes from
    committer: ApiCommitter | None  # with use_commit_signing

    def run_by(self, processes: Processes) -> "Clone":
        checkout = self.checkout.run_by(processes)
        history = replace(self.history, git=checkout.git, prefetch=None)
        committer = self.committer and replace(self.committer, git=checkout.git)
        return replace(self, checkout=checkout, history=history, committer=committer)


def open_clone(
    checkout: Checkout,
    forge: Forge,
    gate: WriteGate,
    *,
    source: str,
    commits_by_api: bool,
    prefetch: Prefetch | None = None,
) -> Clone:
    """`source` is the repository that the event's code comes from, which may be a fork."""
    job, origin = forge.job, checkout.repository.lower()
    is_ours = origin == job.repository.lower()
    is_foreign = not is_ours and origin not in ("", source.lower())
    remote = "origin" if is_ours or is_foreign else f"{job.repository_url}.git"
    if is_foreign:
        forge = forge.of_repository(checkout.repository)
    committer = ApiCommitter(checkout.git, forge, gate, remote) if commits_by_api else None
    return Clone(checkout, History(checkout.git, remote, checkout.is_shallow, prefetch), forge, is_foreign, committer)


async def is_fork_code(job: Job, event: Event, pull: PullRequest | None, clone: Clone | None) -> bool:
    """A fork's pull request counts even if the base is checked out, since the agent can check it out too."""
    if pull and _is_unmerged_fork(pull):
        return True
    if event.upstream and event.upstream.head_repository.lower() != job.repository.lower():
        return True
    if clone is None:
        return False
    if clone.is_foreign and _name(clone.checkout.repository) == _name(job.repository):
        return True
    own_number = event.subject.number if event.subject else 0
    others = islice((number for number in _fetched_pulls(clone.checkout) if number != own_number), PULLS_LOOKED_UP)
    try:
        return any(map(_is_unmerged_fork, await asyncio.gather(*map(clone.forge.pull_request, others))))
    except (Forbidden, NotFound):  # code of unknown origin gets the least power
        return True


def _is_unmerged_fork(pull: PullRequest) -> bool:
    return pull.is_fork and not pull.is_merged


def _name(repository: str) -> str:
    return repository.rpartition("/")[2].lower()


def _fetched_pulls(checkout: Checkout) -> list[int]:
    """The pull requests that actions/checkout, `gh pr checkout` or `git fetch` brought, with HEAD's first."""
    git_dir = checkout.git_dir
    texts = (read_plain(git_dir / name, _MAX_FILE_BYTES).decode(errors="replace") for name in ("FETCH_HEAD", "config"))
    lines = sorted("\n".join(texts).splitlines(), key=lambda line: not line.startswith(checkout.head))
    lines += (ref.as_posix() for ref in git_dir.glob("refs/remotes/pull/*/*"))
    return list(dict.fromkeys(map(int, _PULL_REF.findall("\n".join(lines)))))
