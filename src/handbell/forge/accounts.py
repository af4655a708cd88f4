"""Who is who."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from handbell.domain.thread import GHOST, Account
from handbell.forge.client import Client
from handbell.forge.errors import Forbidden, NotFound


async def can_write(client: Client, login: str) -> bool | None:
    """None if the forge will not tell this token. GitHub reports `maintain` and custom roles as their base."""
    try:
        answer = await client.get(f"collaborators/{quote(login, safe='')}/permission")
    except NotFound:
        return False
    except Forbidden:
        return None
    return answer["permission"] in ("owner", "admin", "write")


async def find_account(client: Client, login: str) -> Account | None:
    try:
        return from_rest(await client.get(f"/users/{quote(login, safe='')}"))
    except NotFound:
        return None


def from_rest(user: Mapping[str, Any] | None) -> Account:
    """Gitea's users have no type. Its own accounts, such as the one that jobs act as, have negative ids."""
    if not user:
        return GHOST
    return Account(user["login"], user["id"], is_bot=user.get("type", "User") != "User" or user["id"] < 0)


def is_same(one: Account, other: Account) -> bool:
    """Unlike with logins that people type, the suffix counts: anyone may register a bot's bare name."""
    return one.login.casefold() == other.login.casefold() or (one.id is not None and one.id == other.id)
