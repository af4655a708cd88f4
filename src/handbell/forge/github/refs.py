"""What GitHub knows of branches."""

from urllib.parse import quote

from handbell.forge.github.client import GitHub
from handbell.forge.github.errors import Forbidden, NotFound


async def default_branch(github: GitHub) -> str:
    return str((await github.get(""))["default_branch"])


async def branch_tip(github: GitHub, branch: str) -> str | None:
    try:
        return str((await github.get(f"git/ref/heads/{quote(branch)}"))["object"]["sha"])
    except NotFound:
        return None


async def was_merged(github: GitHub, branch: str) -> bool:
    """Whether a pull request from the branch was merged, which after a squash git cannot tell."""
    try:
        pulls = await github.pages("pulls", head=f"{github.owner}:{branch}", state="closed")
    except Forbidden:  # a workflow for issues need not grant `pull-requests: read`
        return False
    return any(pull["merged_at"] for pull in pulls)
