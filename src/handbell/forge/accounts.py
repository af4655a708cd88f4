"""Reads and compares accounts."""

from collections.abc import Mapping
from typing import Any

from handbell.domain.thread import GHOST, Account


def from_rest(user: Mapping[str, Any] | None) -> Account:
    """Gitea's users have no type. Its own accounts, such as the one that jobs act as, have negative ids."""
    if not user:
        return GHOST
    return Account(user["login"], user["id"], is_bot=user.get("type", "User") != "User" or user["id"] < 0)


def is_same(one: Account, other: Account) -> bool:
    """The `[bot]` suffix counts here, because anyone may register a bot's name without it."""
    return one.login.casefold() == other.login.casefold() or (one.id is not None and one.id == other.id)
