"""Who may start a run."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from handbell.domain.errors import Problem
from handbell.domain.inputs import Inputs
from handbell.domain.thread import Account, Event, account_key
from handbell.events.trigger import Trigger

# The forge itself lets only people with write access cause these.
_WRITERS_ONLY = ("workflow_dispatch", "repository_dispatch", "push", "release", "create", "delete", "merge_group")


@dataclass(frozen=True)
class Lookups:
    can_write: Callable[[str], Awaitable[bool | None]]  # None if that cannot be established
    find_account: Callable[[str], Awaitable[Account | None]]
    remedy: str  # what to do if `can_write` cannot tell


async def check_access(event: Event, trigger: Trigger | None, inputs: Inputs, lookups: Lookups) -> list[Account]:
    """Raises unless everyone behind the event may ask. Returns those who were let in without write access."""
    without_write_access = []
    for account in _responsible_accounts(event, trigger):
        if account.is_bot:
            _check_bot(account, inputs)
        elif event.name in _WRITERS_ONLY or (may_write := await lookups.can_write(account.login)):
            continue
        elif (found := await lookups.find_account(account.login)) is None or found.is_bot:
            _check_bot(account, inputs)  # some apps, such as Copilot, act under a name that no user has
        else:
            _check_non_write_user(account, inputs, lookups.remedy if may_write is None else "")
            without_write_access.append(account)
    return without_write_access


def _responsible_accounts(event: Event, trigger: Trigger | None) -> list[Account]:
    if event.name == "schedule":  # its actor is whoever last changed the schedule
        return []
    accounts = (event.actor, trigger and trigger.author, event.upstream and event.upstream.actor)
    return list({account.login: account for account in accounts if account}.values())


def _is_listed(account: Account, listed: Sequence[str]) -> bool:
    return "*" in listed or account_key(account.login) in map(account_key, listed)


def _check_bot(account: Account, inputs: Inputs) -> None:
    if not _is_listed(account, inputs.allowed_bots):
        raise Problem(
            f"{account.login} is a bot, and bots may not start a run.",
            f"To let it, add `{account_key(account.login)}` to `allowed_bots`.",
        )


def _check_non_write_user(account: Account, inputs: Inputs, remedy_if_unknown: str) -> None:
    lacks = "is not known to have" if remedy_if_unknown else "has no"
    cause = f"{account.login} {lacks} write access to this repository."
    if not _is_listed(account, inputs.allowed_non_write_users):
        raise Problem(
            cause, remedy_if_unknown or "Someone who has can ask instead; `allowed_non_write_users` waives the check."
        )
    if not inputs.github_token:
        raise Problem(cause, "`allowed_non_write_users` counts only with `github_token: ${{ github.token }}`.")
