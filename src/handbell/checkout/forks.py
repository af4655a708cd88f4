"""Whether a run's code comes from a fork, whoever checked it out."""

import asyncio
import re
from itertools import islice

from handbell.boot.paths import read_plain
from handbell.checkout.clone import Clone
from handbell.checkout.state import Checkout
from handbell.domain.event import Event
from handbell.domain.job import Job
from handbell.domain.thread import PullRequest
from handbell.forge.errors import Forbidden, NotFound

PULLS_LOOKED_UP = 5
_PULL_REF = re.compile(r"refs/(?:remotes/)?pull/(\d+)/(?:head|merge)")
_MAX_FILE_BYTES = 1 << 20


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
