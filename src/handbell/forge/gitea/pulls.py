"""Pull requests on Gitea, where a list cannot be filtered by branch and a draft is a title."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from handbell.forge.errors import Forbidden, ForgeError, NotFound
from handbell.forge.gitea.client import Gitea
from handbell.forge.pulls import open_or_update

SEARCH_LIMIT = 500  # of the most recently changed
DRAFT_PREFIX = "WIP: "


def translated(pull: Mapping[str, Any]) -> dict[str, Any]:
    """With the head that GitHub would report.

    Anyone who can read a repository can open a pull request by pushing to `refs/for/BRANCH`. Its head is said to be in
    the repository, but is no more to be trusted than a fork's. A deleted branch looks alike, and keeps its label.
    """
    head = pull["head"]
    if not head["ref"].startswith("refs/pull/"):
        return dict(pull)
    was_deleted = head.get("label") and pull["state"] != "open"
    return {**pull, "head": head | ({"ref": head["label"]} if was_deleted else {"repo": None})}


def has_branch_here(pull: Mapping[str, Any]) -> bool:
    source = translated(pull)["head"]["repo"]
    return bool(source) and source["full_name"] == pull["base"]["repo"]["full_name"]


async def pulls_from(gitea: Gitea, branch: str, state: str) -> list[Any]:
    listed = await gitea.pages("pulls", limit=SEARCH_LIMIT, state=state, sort="recentupdate")
    pulls = map(translated, filter(None, listed))
    return [pull for pull in pulls if pull["head"]["ref"] == branch and has_branch_here(pull)]


async def open_pull(gitea: Gitea, *, head: str, base: str, title: str, body: str, draft: bool) -> str:
    name = gitea.job.platform.name
    title = DRAFT_PREFIX + title if draft else title
    already_open = partial(pulls_from, gitea, head, "open")
    try:
        pull = await open_or_update(gitea, already_open, head=head, base=base, title=title, body=body, draft=draft)
    except (Forbidden, NotFound) as error:
        if not error.status or not (await gitea.viewer()).is_bot:
            raise
        remedy = f"On {name} the job's token cannot open a pull request: set `github_token` to a personal token."
        raise Forbidden(error.cause, remedy) from error
    if draft and pull.get("title") == title and not pull["draft"]:
        raise ForgeError(
            f"{pull['html_url']} is open, but {name} does not take it for a draft.",
            f"Have `{DRAFT_PREFIX.strip()}` added to the server's `WORK_IN_PROGRESS_PREFIXES`.",
        )
    return str(pull.get("html_url", ""))
