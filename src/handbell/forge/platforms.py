"""The forges that handbell knows, and which of them runs this job."""

from collections.abc import Mapping
from pathlib import Path

from handbell.domain.job import Platform

GITHUB = Platform(
    name="GitHub",
    folder=".github",
    grant="Add `{permission}` to the job's `permissions`.",
    establish_access="Give it a token that may read this repository's collaborators.",
    email="{id_prefix}{login}@users.noreply.{host}",
    branch_page="tree/{branch}",
    diff_page="pull/{number}/files",
    # Without `plain`, a Markdown file is shown rendered, with no lines to point at.
    file_page="blob/{commit}/{path}?plain=1",
)


def _like_gitea(name: str, *, grant_in_workflow: str = "") -> Platform:
    return Platform(
        name=name,
        folder=f".{name.lower()}",
        lacks={
            "api_commits": f"{name}'s API cannot build a commit from git's objects.",
            "apps": f"{name} has no apps, and the Claude app serves only github.com.",
            "folding": f"{name} cannot fold a comment.",
            "graphql": f"{name} has no GraphQL API, which this command of gh needs. Use handbell's tools or `gh api`.",
            "identity_tokens": f"{name} gives this job none: use an API key.",
            "mcp_server": f"GitHub's MCP server does not work with {name}.",
            "permissions": f"Not every version of {name} enforces a job's `permissions`.",
            "resolving": f"{name}'s API cannot resolve a thread.",
            "summaries": f"Not every version of {name} shows a step's summary.",
        },
        grant=(
            f"{grant_in_workflow}Check that the repository has that unit turned on under Settings, and that the "
            "token's account may use it. A personal token in `github_token` needs the scopes `write:repository`, "
            "`write:issue` and `read:user`. On a fork's pull request, the job's own token cannot push."
        ),
        establish_access=(
            f"Ask in a comment, for which {name} says so itself, or set `github_token` to the personal token of one of "
            "the repository's administrators, who may look it up."
        ),
        # Any token may change a workflow here, and the next push would run it with the repository's secrets.
        protected_paths=("/.gitea/workflows/**", "/.forgejo/workflows/**", "/.github/workflows/**"),
        email="{login}@noreply.{hostname}",
        branch_page="src/branch/{branch}",
        diff_page="pulls/{number}/files",
        file_page="src/commit/{commit}/{path}?display=source",
    )


GITEA = _like_gitea(
    "Gitea",
    grant_in_workflow=(
        "From Gitea 1.26, the job's `permissions` must have `contents: write` to push, `issues: write` and "
        "`pull-requests: write` to comment, and `actions: read` to read CI. "
    ),
)
FORGEJO = _like_gitea("Forgejo")  # which ignores `permissions`
PLATFORMS = (GITHUB, GITEA, FORGEJO)


def platform_of(environment: Mapping[str, str]) -> Platform:
    if environment.get("FORGEJO_ACTIONS") == "true":
        return FORGEJO
    return GITEA if environment.get("GITEA_ACTIONS") == "true" else GITHUB


def platform_of_step(file: Path, uses: str) -> Platform:
    """Gitea also reads `.github/`. A workflow there is for Gitea if `uses` is a URL, which GitHub does not accept."""
    by_folder = {platform.folder: platform for platform in PLATFORMS}
    platform = next((by_folder[part] for part in reversed(file.absolute().parts) if part in by_folder), GITHUB)
    return GITEA if platform is GITHUB and uses.startswith(("https://", "http://")) else platform
