"""What to do about a 403, with permissions spelled as a workflow spells them."""

import re

import httpx2

# Refusals that no permission would prevent, by GitHub's words for them.
_SETTINGS = {
    "not permitted to create or approve": (
        'Turn on "Allow GitHub Actions to create and approve pull requests" under Settings > Actions > General, '
        "or use an app's token."
    ),
    "is locked": "Unlock the conversation.",
    "was archived": "Unarchive the repository.",
    "saml enforcement": "Authorize the token for the organization's single sign-on.",
    "ip allow list": "Use a runner whose address is on the organization's IP allow list.",
}

# By the start of the path below the repository. The first match counts.
_PERMISSIONS = {
    r"issues": "`issues: {level}` (on a pull request, `pull-requests: {level}`)",
    r"pulls": "`pull-requests: {level}`",
    r"actions": "`actions: {level}`",
    r"check-|commits/.+/check-": "`checks: {level}`",
    r"commits/.+/status": "`statuses: {level}`",
    r"": "`contents: {level}`",
}
_BELOW_REPOSITORY = re.compile(r"/(?:repos/[^/]+/[^/]+|repositories/\d+)/(.*)")


def remedy_for_refusal(request: httpx2.Request, detail: str) -> str:
    for words, remedy in _SETTINGS.items():
        if words in detail.lower():
            return remedy
    return (
        f"The token needs {_needed(request)}: grant that under the workflow's `permissions`, or to the app or "
        "personal token in use. Pull requests from forks and from Dependabot get a read-only token whatever the "
        "workflow says."
    )


def _needed(request: httpx2.Request) -> str:
    if request.url.path.endswith("/graphql"):
        if re.search(rb'"query": ?"mutation', request.content):
            return "`pull-requests: write` and `contents: write`"
        return "`contents: read`, `issues: read` and `pull-requests: read`"
    below = _BELOW_REPOSITORY.search(request.url.path)
    names = next(names for start, names in _PERMISSIONS.items() if re.match(start, below[1] if below else ""))
    return names.format(level="read" if request.method == "GET" else "write")
