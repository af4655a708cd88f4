"""Accounts as GraphQL has them."""

from collections.abc import Mapping
from typing import Any

from handbell.domain.thread import GHOST, Account

_BOT = "[bot]"


def from_graphql(actor: Mapping[str, Any] | None) -> Account:
    """An app is a `Bot` without the suffix as an author, and a `User` with it as the viewer."""
    if not actor:
        return GHOST
    login = actor["login"]
    if actor["__typename"] == "Bot":
        login = login.removesuffix(_BOT) + _BOT
    return Account(login, actor.get("databaseId"), is_bot=login.endswith(_BOT))
