"""Applies the push policy and `dry_run` to writes, asks GitHub what a decision needs, and keeps the ledger."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from handbell.domain.ledger import Ledger, Published, Pushed, Refused, Withheld
from handbell.domain.policy import PushPolicy
from handbell.forge.github.client import GitHub
from handbell.forge.github.errors import GitHubError, NotFound
from handbell.policy.refs import HEADS, RefChange, objection
from handbell.policy.writes import UNCLASSIFIED, Move, Refusal, Write
from handbell.text.outgoing import outgoing
from handbell.text.redact import Redactor

MOVE_LIMIT = 100
Tips = Mapping[RefChange, str | None]  # where each ref stood before a write


class Guard:
    def __init__(self, github: GitHub, ledger: Ledger, redact: Redactor, *, dry_run: bool) -> None:
        self.policy = PushPolicy()
        self.ledger = ledger
        self.redact = redact
        self.dry_run = dry_run
        self._github = github
        self._home = github.job.repository.lower()
        self._created: set[tuple[str, str]] = set()

    def clean(self, text: str) -> str:
        return outgoing(text, self.redact)

    async def objection(self, change: RefChange) -> str:
        default = ""
        if self.policy.scope == "any_branch" and change.loses_history:
            with suppress(GitHubError):  # the policy then takes any branch for the default one
                default = await self._default_branch(change.repository)
        return objection(self.policy, change, home=self._home, default_branch=default, created=self._created)

    async def is_ancestor(self, repository: str, ancestor: str, commit: str) -> bool:
        try:
            comparison = await self._github.get(f"/repos/{repository}/compare/{ancestor}...{commit}", per_page=1)
        except NotFound:
            return False
        return comparison["status"] in ("ahead", "identical")

    async def admit(self, write: Write) -> Tips:
        """Raises Refusal unless the write may go ahead."""
        try:
            if self.policy.scope == "nothing":
                raise Refusal("GitHub is read-only at this point of the run.")
            if write.objection or len(write.moves) > MOVE_LIMIT:
                raise Refusal(write.objection or f"One request may change {MOVE_LIMIT} refs at most.")
            changes = [await self._resolve(move) for move in write.moves]
            for change in changes:
                if reason := await self.objection(change):
                    raise Refusal(reason)
            return {change: await self._tip(change) for change in changes}
        except GitHubError as error:
            reason = f"handbell could not find out which ref this would change. {error.cause}"
            self.refused(write, reason)
            raise Refusal(reason) from error
        except Refusal as refusal:
            self.refused(write, str(refusal))
            raise

    def refused(self, write: Write, reason: str) -> None:
        self.ledger.add(Refused(write.what, reason, publishes=bool(write.publishes)))

    def withheld(self, write: Write, tips: Tips) -> None:
        self.ledger.add(Withheld(write.what, write.text))
        self._created |= {(c.repository, c.ref) for c, tip in tips.items() if c.kind == "create" and tip is None}

    async def accepted(self, write: Write, tips: Tips, answer: Any) -> None:
        """Records a write that GitHub answered with success. Whether a ref moved, GitHub is asked."""
        if write.publishes:
            self.ledger.add(Published(write.publishes, _address(answer)))
        for change, before in tips.items():
            with suppress(GitHubError):
                match answer:
                    case {"ref": change.ref, "object": {"sha": after}}:
                        pass  # a read could still lag behind this answer
                    case _:
                        after = await self._tip(change)
                if after != before:
                    self.moved(change, after, is_new=before is None)

    def moved(self, change: RefChange, sha: str | None, *, is_new: bool) -> None:
        """Records what GitHub confirmed. `sha` is None for a ref that is gone."""
        if sha is None:
            self._created.discard((change.repository, change.ref))
            return
        if is_new:
            self._created.add((change.repository, change.ref))
        repository = self._github.job.repository if change.repository == self._home else change.repository
        self.ledger.add(Pushed(repository, change.ref, sha))

    async def _resolve(self, move: Move) -> RefChange:
        repository, ref = move.repository, move.ref
        if move.node:
            match (await self._github.graphql("ref_of_node", id=move.node))["node"]:
                case {"nameWithOwner": repository} if ref:
                    pass
                case {"repository": {"nameWithOwner": repository}, "prefix": prefix, "name": name} if not ref:
                    ref = prefix + name
                case {"headRepository": {"nameWithOwner": repository}, "headRefName": name} if not ref:
                    ref = HEADS + name
                case _:
                    raise Refusal(UNCLASSIFIED)
        if not is_repository(repository):
            raise Refusal(UNCLASSIFIED)
        if move.pull:
            head = (await self._github.get(f"/repos/{repository}/pulls/{move.pull}"))["head"]
            if not head["repo"]:
                raise Refusal("The pull request's branch is gone.")
            repository, ref = head["repo"]["full_name"], HEADS + head["ref"]
        repository = repository.lower()
        return RefChange(repository, ref or HEADS + await self._default_branch(repository), move.kind)

    async def _default_branch(self, repository: str) -> str:
        if repository == self._home and self.policy.default_branch:
            return self.policy.default_branch
        return str((await self._github.get(f"/repos/{repository}"))["default_branch"])

    async def _tip(self, change: RefChange) -> str | None:
        name = quote(change.ref.removeprefix("refs/"))
        try:
            return str((await self._github.get(f"/repos/{change.repository}/git/ref/{name}"))["object"]["sha"])
        except NotFound:
            return None


def is_repository(name: str) -> bool:
    return bool(re.fullmatch(r"[\w-]+/[\w.-]+", name, re.ASCII)) and not name.endswith(("/.", "/.."))


def _address(answer: Any) -> str:
    """The page of what was published: REST names it at the top of its answer, GraphQL further down."""
    if not isinstance(answer, dict):
        return ""
    found = [answer.get("html_url"), answer.get("url"), *map(_address, answer.values())]
    return next((url for url in found if url and isinstance(url, str)), "")
