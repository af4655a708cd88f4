"""Asks whether the pull request is still open as soon as the agent has pushed to it, so that delivery need not wait."""

import asyncio
from dataclasses import dataclass

from handbell.domain.event import Subject
from handbell.domain.ledger import Entry, Ledger, Pushed
from handbell.domain.plan import Branch
from handbell.domain.thread import PullRequest
from handbell.forge.protocol import Forge
from handbell.policy.refs import HEADS


@dataclass
class PullWatch:
    after_last_push: asyncio.Task[PullRequest] | None = None
    is_over: bool = False  # the pushes are handbell's own by now


def watch_pull(forge: Forge, subject: Subject | None, branch: Branch | None, ledger: Ledger) -> PullWatch:
    watch = PullWatch()

    def look(entry: Entry) -> None:
        is_pull_branch = branch and not branch.is_own and isinstance(entry, Pushed) and entry.ref == HEADS + branch.name
        if subject and is_pull_branch and not watch.is_over:
            watch.after_last_push = asyncio.create_task(forge.pull_request(subject.number))

    ledger.listeners.append(look)
    return watch
