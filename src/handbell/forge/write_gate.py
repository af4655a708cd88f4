"""The gate that every write passes: it finds out what a verdict needs, asks `judge`, and keeps the ledger."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from handbell.domain.errors import Problem
from handbell.domain.ledger import Ledger, Published, Pushed, Refused, Withheld
from handbell.domain.policy import PushPolicy
from handbell.domain.write import Author, Move, Write
from handbell.forge.protocol import Forge
from handbell.policy.refs import HEADS, is_repository
from handbell.policy.writes import MOVE_LIMIT, UNCLASSIFIED, Decision, Refusal, State, judge
from handbell.text.outgoing import outgoing
from handbell.text.redact import Redactor


@dataclass(frozen=True)
class Admitted:
    """A write that was not refused. Unless it is `withheld`, send it and tell the gate how that went."""

    write: Write
    withheld: bool
    tips: dict[Move, str | None] = field(default_factory=dict)  # where each ref stood before


class WriteGate:
    """Until `policy` is set, only handbell's own comments pass. `forge` is only read from."""

    def __init__(self, forge: Forge, ledger: Ledger, redact: Redactor, *, dry_run: bool) -> None:
        self.policy = PushPolicy()
        self.pusher: Author = "agent"  # whose git the relay is serving
        self.forge, self.redact, self.dry_run = forge, redact, dry_run
        self._repository, self._ledger = forge.job.repository, ledger
        self._created: set[tuple[str, str]] = set()
        self._default_branches: dict[str, str] = {}

    def clean(self, text: str) -> str:
        return outgoing(text, self.redact)

    async def send(self, write: Write, request: Callable[[], Awaitable[Any]]) -> Any:
        """Admits a write, makes the request and records how it went. The answer to a withheld write is empty."""
        admitted = await self.admit(write)
        if admitted.withheld:
            return {}
        try:
            answer = await request()
        except Problem as problem:
            if write.author != "handbell":  # which has ways of its own to go on, and reports what stays undone
                self.refused(write, str(problem))
            raise
        await self.accepted(admitted, answer)
        return answer

    async def admit(self, write: Write) -> Admitted:
        """Raises Refusal unless the write may go ahead."""
        return (await self.admit_all([write]))[0]

    async def admit_all(self, writes: Sequence[Write]) -> list[Admitted]:
        """The writes of one request: all go ahead, or none does."""
        found = [await self._looked_up(write) for write in writes]
        decisions = [self.decide(write) for write, _ in found]
        if reasons := {write.what: each.reason for write, each in zip(writes, decisions, strict=True) if each.reason}:
            for write in writes:
                if write.what in reasons:
                    self.refused(write, reasons[write.what])
            raise Refusal(next(iter(reasons.values())), reasons=reasons)
        admitted = [
            Admitted(write, decision.action == "withhold", tips)
            for (write, tips), decision in zip(found, decisions, strict=True)
        ]
        for each in admitted:
            if each.withheld:
                self._ledger.add(Withheld(each.write.what, each.write.text))
                self._created |= {(m.repository, m.ref) for m, tip in each.tips.items() if tip is None}
        return admitted

    async def minds_force(self, move: Move) -> bool:
        """Whether it matters that a move which counts as forced may in fact be forward."""
        if move.kind != "force":
            return False
        forced = await self._located(move)
        verdicts = {self.decide(Write("", moves=(each,))).action for each in (forced, replace(forced, kind="forward"))}
        return len(verdicts) > 1

    def decide(self, write: Write) -> Decision:
        """The verdict on a write whose refs are known. Nothing is recorded."""
        state = State(
            home=self._repository.lower(),
            default_branches=self._default_branches,
            created=self._created,
            dry_run=self.dry_run,
        )
        return judge(write, self.policy, state)

    def refused(self, write: Write, reason: str) -> None:
        """Records that the gate or the forge turned a write down."""
        self._ledger.add(Refused(write.what, reason, write.publishes, write.author))

    async def accepted(self, admitted: Admitted, answer: Any = None) -> None:
        """Records a write that the forge answered with success. Unless it was a push, the forge is asked what moved."""
        write = admitted.write
        if write.publishes and write.author != "handbell":
            self._ledger.add(Published(write.kind, _page_of(answer)))
        for move, before in admitted.tips.items():
            with suppress(Problem):
                match answer:
                    case {"ref": move.ref, "object": {"sha": after}}:
                        pass  # a read could still lag behind this answer
                    case _:
                        after = _commit(move.new) if write.kind == "push" else await self._tip(move)
                if after != before:
                    self._moved(move, before, after)

    def _moved(self, move: Move, before: str | None, after: str | None) -> None:
        if after is None:
            self._created.discard((move.repository, move.ref))
            return
        if before is None:
            self._created.add((move.repository, move.ref))
        is_home = move.repository == self._repository.lower()
        self._ledger.add(Pushed(self._repository if is_home else move.repository, move.ref, after))

    async def _looked_up(self, write: Write) -> tuple[Write, dict[Move, str | None]]:
        """The write with its refs in full, and where they stand."""
        if self.policy.scope == "nothing" or write.objection or len(write.moves) > MOVE_LIMIT:
            return write, {}
        try:
            write = replace(write, moves=tuple([await self._located(move) for move in write.moves]))
            if self.decide(write).reason:
                return write, {}
            return write, {
                move: _commit(move.old) if write.kind == "push" else await self._tip(move) for move in write.moves
            }
        except Problem as error:
            objection = f"handbell could not find out which ref this would change. {error.cause}"
        except Refusal as refusal:
            objection = str(refusal)
        return replace(write, objection=objection), {}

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

    async def default_branch(self, repository: str) -> str:
        if repository not in self._default_branches:
            known = self.policy.default_branch if repository == self._repository.lower() else ""
            self._default_branches[repository] = known or await self.forge.of_repository(repository).default_branch()
        return self._default_branches[repository]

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
