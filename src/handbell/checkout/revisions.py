"""Which commit the agent works on, which one is trusted, and the name of the branch that the work goes to."""

import asyncio
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import count

from handbell.checkout.clone import Clone
from handbell.domain.errors import Problem
from handbell.domain.inputs import Inputs
from handbell.domain.plan import Branch
from handbell.domain.thread import Event, PullRequest, Subject, Thread
from handbell.forge.protocol import Forge
from handbell.git.history import History, tracking
from handbell.text.marker import read_marker

_DEFAULT_TEMPLATE = "{{prefix}}{{entityType}}-{{entityNumber}}-{{timestamp}}"
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_WORD_LIMIT = 60
# git's rules, from git-check-ref-format(1).
_INVALID = re.compile(r"[\x00-\x20\x7f~^:?*[\\]|\.\.|@\{|(?:^|/)\.|\.lock(?:/|$)|\.$|^[-@]$|^-|^HEAD$")


@dataclass(frozen=True, kw_only=True)
class Revisions:
    start: str
    trusted: str = ""  # empty where the checkout is trusted as it stands
    branch: Branch | None = None
    has_pull: bool = False  # the pull request's head and base have been fetched


async def choose_revisions(
    clone: Clone,
    event: Event,
    inputs: Inputs,
    thread: Thread | None,
    default: str,
    *,
    needs_branch: bool,
    fork: bool = False,
) -> Revisions:
    pull, as_it_stands = thread.pull if thread else None, Revisions(start=clone.checkout.head)
    branches = _Branches(clone, inputs, event.subject) if needs_branch and event.subject else None
    named_base = inputs.base_branch.removeprefix("refs/heads/")
    if clone.is_foreign:
        return await branches.in_another_repository(named_base) if branches else as_it_stands
    if thread and pull and pull.is_open and branches:
        _check_fork_is_as_seen(event, pull)
        return await branches.on_pull(thread, pull)
    if pull and pull.is_open:
        return replace(as_it_stands, trusted=await _fetch_pull(clone.history, pull), has_pull=True)
    if thread and branches:
        return await branches.on_own_branch(thread, named_base or default)
    if pull or event.upstream or fork:
        await clone.history.fetch(branches=[default])
        return replace(as_it_stands, trusted=await clone.history.tip(default))
    return as_it_stands


@dataclass(frozen=True)
class _Branches:
    """Chooses the working branch."""

    clone: Clone
    inputs: Inputs
    subject: Subject

    async def on_pull(self, thread: Thread, pull: PullRequest) -> Revisions:
        checkout, history, start = self.clone.checkout, self.clone.history, pull.head_sha
        earlier = _earlier_branch(thread, self.inputs, self.subject, pull.base_ref if pull.is_fork else pull.head_ref)
        fetching = _fetch_pull(history, pull, *([f"{earlier}*"] if earlier else []))
        if pull.is_fork:
            trusted, branch = await asyncio.gather(fetching, self._new(pull.base_ref, start))
            branch = replace(branch, stands_in_for_fork=True, unfinished=await self._unless_within(earlier, start))
        else:
            trusted, unfinished = await fetching, await self._unless_within(earlier, start)
            if checkout.ref == f"refs/heads/{pull.head_ref}" and await history.contains(checkout.head, start):
                start = checkout.head  # an earlier step has committed on it
            side = side_prefix(self.inputs, self.subject, datetime.now())
            branch = Branch(
                name=pull.head_ref,
                start=start,
                base=pull.base_ref,
                side_prefix=side,
                is_own=False,
                tip=pull.head_sha,
                unfinished=unfinished,
            )
        return Revisions(start=start, trusted=trusted, branch=branch, has_pull=True)

    async def on_own_branch(self, thread: Thread, base: str) -> Revisions:
        history, earlier = self.clone.history, _earlier_branch(thread, self.inputs, self.subject, base)
        trusted, goes_on, branch = await asyncio.gather(
            # As a pattern, which unlike a name does not fail the fetch when the branch has been deleted.
            _fetch_base(history, base, *([f"{earlier}*"] if earlier else [])),
            _is_unmerged(self.clone.forge, earlier),
            self._new(base, self.clone.checkout.head),  # the checkout is nearly always of the base's tip
        )
        if goes_on and not await history.contains(trusted, start := await history.tip(earlier)):
            branch = replace(branch, name=earlier, start=start, tip=start)
        else:
            branch = await self._starting_at(trusted, branch)
        return Revisions(start=branch.start, trusted=trusted, branch=branch)

    async def in_another_repository(self, base: str) -> Revisions:
        """The workflow chose this code, so it is trusted, and the work goes to the repository that it came from."""
        checkout = self.clone.checkout
        current = checkout.ref.removeprefix("refs/heads/")
        naming = self._new(base or current or "HEAD", checkout.head)
        if base in ("", current):
            return Revisions(start=checkout.head, branch=await naming)
        start, branch = await asyncio.gather(_fetch_base(self.clone.history, base), naming)
        return Revisions(start=start, branch=await self._starting_at(start, branch))

    async def _unless_within(self, branch: str, commit: str) -> str:
        """The branch, if it still exists and has work that `commit` lacks."""
        history = self.clone.history
        tip = branch and await history.git.find("rev-parse", "--verify", tracking(branch))
        return branch if tip and not await history.contains(commit, tip) else ""

    async def _starting_at(self, start: str, guess: Branch) -> Branch:
        """A name that was chosen before the start was known stands, unless it holds the wrong `{{sha}}`."""
        if guess.start != start and guess.start[:8] in guess.name:
            return await self._new(guess.base, start)
        return replace(guess, start=start)

    async def _new(self, base: str, start: str) -> Branch:
        now, suffixes = datetime.now(), count(2)
        name = wanted = branch_name(self.inputs, self.subject, now, start)
        while await self.clone.forge.branch_tip(name):
            name = f"{wanted}-{next(suffixes)}"
        side = side_prefix(self.inputs, self.subject, now)
        return Branch(name=name, start=start, base=base, side_prefix=side, is_own=True)


def _check_fork_is_as_seen(event: Event, pull: PullRequest) -> None:
    """A comment's payload does not say which commit its author was looking at."""
    names_commit = event.subject and event.subject.pull
    is_newer = event.at and pull.fork_pushed_at and pull.fork_pushed_at > event.at
    ran = event.upstream
    has_moved = ran and pull.is_fork and ran.head_repository == pull.head_repository and ran.head_sha != pull.head_sha
    if not names_commit and (is_newer or has_moved):
        raise Problem(
            "The fork was pushed to after this request was made, so its code may not be what was seen then.",
            "Look at the pull request as it is now, and ask again.",
        )


async def _fetch_pull(history: History, pull: PullRequest, *others: str) -> str:
    """Returns the tip of its base."""
    await history.fetch(branches=[pull.base_ref, *others], commits=[pull.head_sha], ahead=pull.commit_count)
    return await history.tip(pull.base_ref)


async def _fetch_base(history: History, base: str, *others: str) -> str:
    """Returns its tip."""
    if not (tip := await history.fetch_tip(base, *others)):
        raise Problem(f"The repository has no branch `{base}`.", "Correct `base_branch`, or remove it.")
    return tip


def _earlier_branch(thread: Thread, inputs: Inputs, subject: Subject, base: str) -> str:
    """The branch named in handbell's latest comment on this thread that names one."""
    markers = (read_marker(post.body) for post in reversed(thread.comments) if post.is_own)
    marker = next((marker for marker in markers if marker and marker.branch), None)
    if marker is None or marker.base != base or not is_own_branch(marker.branch, inputs, subject):
        return ""
    return marker.branch


async def _is_unmerged(forge: Forge, branch: str) -> bool:
    if not branch:
        return False
    tip, merged = await asyncio.gather(forge.branch_tip(branch), forge.was_merged(branch))
    return bool(tip) and not merged


def branch_name(inputs: Inputs, subject: Subject, now: datetime, sha: str) -> str:
    """A template that gives nothing falls back to the default name."""
    values = _fixed_values(inputs, subject) | {
        "timestamp": now.strftime("%Y%m%d-%H%M"),
        "sha": sha[:8],
        "label": _slug(subject.labels[0] if subject.labels else "") or _entity_type(subject),
        "description": _slug("-".join(re.sub(r"[^\w-]", "", word) for word in subject.title.split()[:5])),
    }
    name = _fill(inputs.branch_name_template, values) or _fill(_DEFAULT_TEMPLATE, values).lower()
    if _INVALID.search(name):
        raise Problem(f"git does not accept the branch name {name!r}.", "Change `branch_prefix` or the name template.")
    return name


def side_prefix(inputs: Inputs, subject: Subject, now: datetime) -> str:
    return _fill(_DEFAULT_TEMPLATE, _fixed_values(inputs, subject) | {"timestamp": now.strftime("%Y%m%d-%H%M")}).lower()


def is_own_branch(name: str, inputs: Inputs, subject: Subject) -> bool:
    """Whether handbell could have made this name for this issue or pull request."""
    open_values = {
        "timestamp": r"\d{8}-\d{4}",
        "sha": "[0-9a-f]{8}",
        "label": "[a-z0-9-]+",
        "description": "[a-z0-9-]*",
    }
    # Filled as a real name is, with private-use characters standing in for what varies.
    stand_ins = {variable: chr(0xE000 + index) for index, variable in enumerate(open_values)}
    for template in filter(None, (inputs.branch_name_template, _DEFAULT_TEMPLATE)):
        pattern = re.escape(_fill(template, _fixed_values(inputs, subject) | stand_ins))
        for variable, stand_in in stand_ins.items():
            pattern = pattern.replace(stand_in, open_values[variable])
        if re.fullmatch(rf"{pattern}(?:-[0-9a-f]+)?", name, re.IGNORECASE):
            return True
    return False


def _fixed_values(inputs: Inputs, subject: Subject) -> dict[str, str]:
    return {"prefix": inputs.branch_prefix, "entityType": _entity_type(subject), "entityNumber": str(subject.number)}


def _entity_type(subject: Subject) -> str:
    return "pr" if subject.is_pull else "issue"


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:_WORD_LIMIT].strip("-")


def _fill(template: str, values: Mapping[str, str]) -> str:
    def value(match: re.Match[str]) -> str:
        if match[1] not in values:
            known = ", ".join(values)
            raise Problem(f"`branch_name_template` has the unknown variable `{match[1]}`.", f"Use one of {known}.")
        return values[match[1]]

    return re.sub(r"/+", "/", _VARIABLE.sub(value, template)).strip("/")
