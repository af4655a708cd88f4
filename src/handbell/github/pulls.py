"""Opens a branch's pull request, once."""

from typing import Any

from handbell.github.accounts import from_rest, is_same, viewer
from handbell.github.client import GitHub
from handbell.github.errors import Invalid


async def open_or_update(github: GitHub, *, head: str, base: str, title: str, body: str, draft: bool) -> str:
    """Returns its URL, which is empty when a dry run would have opened it.

    An open one keeps its title, base and state, which people may have changed, and its text if a person opened it.
    """

    async def find() -> Any:
        pulls = await github.pages("pulls", head=f"{github.owner}:{head}", state="open")
        return min(pulls, key=lambda pull: pull["base"]["ref"] != base, default=None)

    if pull := await find():
        if is_same(from_rest(pull["user"]), await viewer(github)):
            await github.write("PATCH", f"pulls/{pull['number']}", {"body": body})
    else:
        fields = {"head": head, "base": base, "title": title, "body": body, "draft": draft}
        try:
            pull = await github.write("POST", "pulls", fields, landed=find)
        except Invalid:
            if not (pull := await find()):  # else it was opened meanwhile
                raise
    return str(pull.get("html_url", ""))
