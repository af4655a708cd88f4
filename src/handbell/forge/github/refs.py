"""What GitHub knows of branches."""

from urllib.parse import quote

from handbell.forge.errors import Forbidden, NotFound
from handbell.forge.github.client import GitHub


async def ref_tip(github: GitHub, ref: str) -> str | None:
    try:
        return str((await github.get(f"git/ref/{quote(ref.removeprefix('refs/'))}"))["object"]["sha"])
    except NotFound:
        return None


async def is_ancestor(github: GitHub, ancestor: str, commit: str) -> bool:
    try:
        comparison = await github.get(f"compare/{ancestor}...{commit}", per_page=1)
    except NotFound:
        return False
    return comparison["status"] in ("ahead", "identical")


async def locate_node(github: GitHub, node: str) -> tuple[str, str] | None:
    match (await github.graphql("ref_of_node", id=node))["node"]:
        case {"nameWithOwner": repository}:
            return repository, ""
        case {"repository": {"nameWithOwner": repository}, "prefix": prefix, "name": name}:
            return repository, prefix + name
        case {"headRepository": {"nameWithOwner": repository}, "headRefName": name}:
            return repository, f"refs/heads/{name}"
    return None


async def was_merged(github: GitHub, branch: str) -> bool:
    """Whether a pull request from the branch was merged, which after a squash git cannot tell."""
    try:
        pulls = await github.pages("pulls", head=f"{github.owner}:{branch}", state="closed")
    except Forbidden:  # a workflow for issues need not grant `pull-requests: read`
        return False
    return any(pull["merged_at"] for pull in pulls)
