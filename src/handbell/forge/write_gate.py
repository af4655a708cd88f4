"""The gate that every write passes: it finds out what a verdict needs, asks `judge`, and keeps the ledger."""

from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from handbell.domain.errors import Problem
from handbell.domain.ledger import Ledger, Published, Pushed, Refused, Withheld
from handbell.domain.policy import PushPolicy
from handbell.domain.write import Author, File, Move, Write
from handbell.forge.errors import ForgeError
from handbell.forge.protocol import Forge
from handbell.policy.requests import UNCLASSIFIED
from handbell.policy.writes import (
    HEADS,
    MOVE_LIMIT,
    Decision,
    Refusal,
    State,
    is_leased,
    is_repository,
    judge,
    refused_paths,
)
from handbell.secrets.matcher import Matcher
from handbell.secrets.store import Secrets
from handbell.text.marker import outgoing


@dataclass(frozen=True)
class Admitted:
    """A write that was not refused. Unless it is `withheld`, send it and tell the gate how that went."""

    write: Write
    withheld: bool = False
    tips: dict[Move, str | None] = field(default_factory=dict)  # where each ref stood before


class WriteGate:
    """Outside `allowing`, only handbell's own comments pass. `forge` is only read from."""

    def __init__(
        self,
        forge: Forge,
        ledger: Ledger,
        secrets: Secrets,
        *,
        dry_run: bool,
        warn: Callable[[str], None] | None = None,
    ) -> None:
        self._policies = [PushPolicy()]
        self._own_pushes = 0
        # The files that a ref would gain from commits which are on the forge already. The relay provides it.
        self.files_of: Callable[[Move], Awaitable[tuple[File, ...]]] | None = None
        self.forge, self.secrets, self.redact, self.dry_run = forge, secrets, secrets.redact, dry_run
        self._repository, self._ledger, self._warn = forge.job.repository, ledger, warn
        self._home = self._repository.lower()
        self._created: set[tuple[str, str]] = set()
        self._default_branches: dict[str, str] = {}
        self._last_push = ""
        self.writes_made = 0

    @contextmanager
    def allowing(self, policy: PushPolicy) -> Iterator[None]:
        self._policies.append(policy)
        try:
            yield
        finally:
            self._policies.remove(policy)

    @contextmanager
    def pushing_as_handbell(self) -> Iterator[None]:
        self._own_pushes += 1
        try:
            yield
        finally:
            self._own_pushes -= 1

    @property
    def policy(self) -> PushPolicy:
        return self._policies[-1]

    @property
    def pusher(self) -> Author:
        """Whose git the relay is serving."""
        return "handbell" if self._own_pushes else "agent"

    @property
    def matcher(self) -> Matcher:
        """Finds what no write may hold."""
        return self.secrets.refused

    def clean(self, text: str) -> str:
        return outgoing(text, self.redact)

    async def scanned(self, path: str, content: AsyncIterable[bytes]) -> File:
        """Searches a file of any size for secrets, and keeps only what the verdict needs."""
        return File.holding(path, await self.matcher.found_in_stream(content))

    async def send(self, write: Write, request: Callable[[], Awaitable[Any]]) -> Any:
        """Admits a write, makes the request and records how it went. The answer to a withheld write is empty."""
        admitted = await self.admit(write)
        if admitted.withheld:
            return {}
        try:
            answer = await request()
        except ForgeError as error:
            if write.author != "handbell":  # handbell's own callers handle the error and report it
                self.refused(write, str(error), error.status)
            raise
        await self.accepted(admitted, answer)
        return answer

    async def admit(self, write: Write) -> Admitted:
        """Raises Refusal unless the write may go ahead."""
        return (await self.admit_all([write]))[0]

    async def admit_all(self, writes: Sequence[Write]) -> list[Admitted]:
        """The writes of one request: all go ahead, or none does."""
        found = [await self._looked_up(write) for write in writes]
        # Nothing is awaited from here on, so no other write is judged before these are counted.
        made, admitted, reasons = self.writes_made, [], {}
        for each in found:
            decision = judge(each.write, self.policy, replace(self._state, writes_made=made))
            made += each.write.counts
            admitted.append(replace(each, withheld=self.dry_run))
            if decision.action == "refuse":
                reasons[each.write.what] = self._record_refusal(each.write, decision)
        if reasons:
            raise Refusal(next(iter(reasons.values())), reasons=reasons)
        self.writes_made = made
        for each in admitted:
            if each.withheld:
                self._ledger.add(Withheld(each.write.what, each.write.text))
                new = (move for move, tip in each.tips.items() if move.kind == "create" and not tip)
                self._created |= {(move.repository, move.ref) for move in new if each.write.author != "handbell"}
        return admitted

    async def check(self, write: Write) -> None:
        """Raises Refusal as `admit` would, for a write that is recorded elsewhere if it goes ahead."""
        decision = judge((await self._looked_up(write)).write, self.policy, self._state)
        if decision.action == "refuse":
            raise Refusal(self._record_refusal(write, decision))

    def refused_paths(self, files: Iterable[File]) -> dict[str, str]:
        """Each path that would be refused, with the reason. Nothing is recorded."""
        return {path: self.redact(why) for path, why in refused_paths(files, self.policy, self._state).items()}

    async def force_matters(self, move: Move) -> bool:
        """Whether the verdict or the record would change if a move that counts as forced were in fact forward."""
        if move.kind != "force":
            return False
        forced = await self._located(move)
        writes = (Write("", kind="push", moves=(each,)) for each in (forced, replace(forced, kind="forward")))
        verdicts = {judge(write, self.policy, self._state).action for write in writes}
        return len(verdicts) > 1 or is_leased(self.policy, forced, self._home)

    def may_restore(self, move: Move) -> bool:
        """Whether someone else has moved the working branch, perhaps to drop commits that this move would put back."""
        is_working = (move.repository, move.ref) == (self._home, HEADS + self.policy.working_branch)
        is_as_left = move.old in (self.policy.start, self._last_push)
        return is_working and move.kind == "force" and bool(self.policy.start) and not is_as_left

    def refused(self, write: Write, reason: str, status: int = 0) -> None:
        """Records that the forge turned a write down. With a status of 4xx nothing was done, so it is not counted."""
        self.writes_made -= write.counts and status // 100 == 4
        self._record_refusal(write, Decision("refuse", reason))

    async def accepted(self, admitted: Admitted, answer: Any = None) -> None:
        """Records a write that the forge answered with success. Unless it was a push, the forge is asked what moved."""
        write = admitted.write
        if write.publishes and write.author != "handbell":
            self._ledger.add(Published(write.kind, _page_of(answer), write.opens_pull))
        for move, before in admitted.tips.items():
            with suppress(Problem):
                match answer:
                    case {"ref": move.ref, "object": {"sha": after}}:
                        pass  # a read could still lag behind this answer
                    case _:
                        after = _commit(move.new) if write.kind == "push" else await self._tip(move)
                if after != before:
                    self.moved(move, before, after)

    def moved(self, move: Move, before: str | None, after: str | None) -> None:
        """Records what the forge confirmed. None stands for a ref that does not exist."""
        repository = move.repository.lower()
        if after is None:
            self._created.discard((repository, move.ref))
            return
        if before is None:
            self._created.add((repository, move.ref))
        is_home = repository == self._home
        # A write through the API may have gone on top of commits that the agent has never seen.
        agent_saw_all = move.old or before == (self._last_push or self.policy.start)
        if is_home and move.ref == HEADS + self.policy.working_branch and agent_saw_all:
            self._last_push = after
        replaced = move.old if move.kind == "force" and is_leased(self.policy, move, self._home) else ""
        self._ledger.add(Pushed(self._repository if is_home else move.repository, move.ref, after, replaced))

    async def default_branch(self, repository: str) -> str:
        if repository not in self._default_branches:
            known = self.policy.default_branch if repository == self._home else ""
            self._default_branches[repository] = known or await self.forge.of_repository(repository).default_branch()
        return self._default_branches[repository]

    @property
    def _state(self) -> State:
        return State(
            home=self._home,
            secrets_in=self.matcher.found_in,
            default_branches=self._default_branches,
            created=self._created,
            last_push=self._last_push,
            writes_made=self.writes_made,
        )

    def _record_refusal(self, write: Write, decision: Decision) -> str:
        reason = self.redact(decision.reason)
        paths = {path: self.redact(why) for path, why in decision.paths.items()}
        if decision.is_over_limit and self._warn and all(each.reason != reason for each in self._ledger.all(Refused)):
            self._warn(f"The agent tried {write.what}, and was refused. {reason}")
        self._ledger.add(Refused(write.what, reason, write.publishes, write.author, paths))
        return reason

    async def _looked_up(self, write: Write) -> Admitted:
        """The write with its refs and files looked up. The look-ups stop once it is clear that it will be refused."""
        if not write.moves or self.policy.scope == "nothing" or write.objection or len(write.moves) > MOVE_LIMIT:
            return Admitted(write)
        try:
            write = replace(write, moves=tuple([await self._located(move) for move in write.moves]))
            if write.kind == "push" or judge(write, self.policy, self._state).action == "refuse":
                return Admitted(write, tips={move: _commit(move.old) for move in write.moves})
            tips = {move: await self._tip(move) for move in write.moves}
            for move, tip in tips.items():
                if self.policy.protected_paths and self.files_of and _commit(move.new):
                    write = replace(write, files=write.files + await self.files_of(replace(move, old=tip or "")))
            return Admitted(write, tips=tips)
        except Refusal as refusal:
            objection = str(refusal)
        except Problem as error:
            objection = f"handbell could not find out what this would change. {error.cause}"
        return Admitted(replace(write, objection=objection))

    async def _located(self, move: Move) -> Move:
        repository, ref = move.repository, move.ref
        if move.node:
            repository, of_node = await self.forge.locate_node(move.node) or ("", "")
            if bool(ref) == bool(of_node):
                raise Refusal(UNCLASSIFIED)
            ref = ref or of_node
        if not is_repository(repository):
            raise Refusal(UNCLASSIFIED)
        if move.pull:
            pull = await self.forge.of_repository(repository).pull_request(move.pull)
            if not pull.head_repository:
                raise Refusal("The pull request's branch is gone.")
            repository, ref = pull.head_repository, HEADS + pull.head_ref
        repository = repository.lower()
        if self.policy.scope == "any_branch" and move.loses_history:
            with suppress(Problem):  # the policy then takes any branch for the default one
                await self.default_branch(repository)
        return replace(move, repository=repository, ref=ref or HEADS + await self.default_branch(repository))

    async def _tip(self, move: Move) -> str | None:
        return await self.forge.of_repository(move.repository).ref_tip(move.ref)


def _page_of(answer: Any) -> str:
    """The address of what was published: REST names it at the top of its answer, GraphQL further down."""
    if not isinstance(answer, dict):
        return ""
    found = [answer.get("html_url"), answer.get("url"), *map(_page_of, answer.values())]
    return next((url for url in found if url and isinstance(url, str)), "")


def _commit(sha: str) -> str | None:
    return sha if sha.strip("0") else None
