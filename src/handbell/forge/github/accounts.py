"""Who is who on GitHub."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from handbell.domain.thread import GHOST, Account
from handbell.forge.errors import Forbidden, NotFound
from handbell.forge.github.client import GitHub

_BOT = "[bot]"


async def can_write(github: GitHub, login: str) -> bool | None:
    """None if GitHub will not tell this token. It reports `maintain` and custom roles as their base."""
    try:
        answer = await github.get(f"collaborators/{quote(login, safe='')}/permission")
    except NotFound:
        return False
    except Forbidden:
        return None
    return answer["permission"] in ("admin", "write")


async def find_account(github: GitHub, login: str) -> Account | None:
    try:
        return from_rest(await github.get(f"/users/{quote(login, safe='')}"))
    except NotFound:
        return None


async def viewer(github: GitHub) -> Account:
    """The token's own account. REST's `/user` refuses installation tokens; GraphQL answers for all."""
    return from_graphql((await github.graphql("viewer"))["viewer"])


def from_rest(user: Mapping[str, Any] | None) -> Account:
    return Account(user["login"], user["id"], is_bot=user["type"] != "User") if user else GHOST


def from_graphql(actor: Mapping[str, Any] | None) -> Account:
    """An app is a `Bot` without the suffix as an author, and a `User` with it as the viewer."""
    if not actor:
        return GHOST
    login = actor["login"]
    if actor["__typename"] == "Bot":
        login = login.removesuffix(_BOT) + _BOT
    return Account(login, actor.get("databaseId"), is_bot=login.endswith(_BOT))


def is_same(one: Account, other: Account) -> bool:
    """Unlike with logins that people type, the suffix counts: anyone may register a bot's bare name."""
    return one.login.casefold() == other.login.casefold() or (one.id is not None and one.id == other.id)
