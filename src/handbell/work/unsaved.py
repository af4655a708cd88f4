"""What saving the agent's work starts from, and what it has achieved so far."""

from dataclasses import dataclass, field

from handbell.checkout.clone import Clone
from handbell.domain.plan import Branch
from handbell.domain.unpushed import LeftOut, Patch
from handbell.events.request import Request
from handbell.forge.write_gate import WriteGate
from handbell.work.routing import Delivered, PullWatch
from handbell.work.worktree import Worktree


@dataclass(frozen=True, kw_only=True)
class UnsavedWork:
    clone: Clone
    gate: WriteGate
    worktree: Worktree
    start: str
    branch: Branch | None  # without one, the work stays in the checkout
    request: Request
    may_commit: bool
    pull_watch: PullWatch = field(default_factory=PullWatch)


@dataclass
class SavedWork:
    """Filled in as git and the forge confirm each part, so that it is true whenever time runs out."""

    delivered: Delivered | None = None
    patches: list[Patch] = field(default_factory=list)  # the work that is on no branch; in a dry run, all of it
    left_out: list[LeftOut] = field(default_factory=list)
    only_in_checkout: bool = False  # neither a branch nor a patch holds the work
    notes: list[str] = field(default_factory=list)
