"""The writes that did not reach GitHub, as a person would name them."""

import re
from collections.abc import Iterable

from handbell.domain.ledger import Withheld
from handbell.text.marker import strip_markers
from handbell.text.templating import code

_REPOSITORY = r"(?:/repos/[^/]+/[^/]+/)?"
_TITLES = {
    rf"POST {_REPOSITORY}issues/(\d+)/comments": r"A comment on #\1",
    rf"POST {_REPOSITORY}pulls/(\d+)/comments": r"A comment on a line of #\1",
    rf"POST {_REPOSITORY}pulls/(\d+)/comments/\d+/replies": r"A reply in a review thread of #\1",
    rf"POST {_REPOSITORY}pulls/(\d+)/reviews": r"A review of #\1",
    rf"POST {_REPOSITORY}pulls|GraphQL createPullRequest": "A new pull request",
    rf"POST {_REPOSITORY}issues|GraphQL createIssue": "A new issue",
    rf"PATCH {_REPOSITORY}(?:pulls|issues)/(\d+)": r"An update of #\1",
    rf"PATCH {_REPOSITORY}(?:pulls|issues)/comments/\d+": "An update of an earlier comment",
    rf"DELETE {_REPOSITORY}(?:pulls|issues)/comments/\d+": "The removal of an earlier comment",
    r"GraphQL addComment": "A comment",
    r"GraphQL addPullRequestReview": "A review",
    r"GraphQL (?:resolve_thread|resolveReviewThread)": "Resolving a review thread",
    r"git push: (\w+) to refs/heads/([\w./-]+) in .*": r"A push of \1 to `\2`",
    r"A commit to ([\w./-]+)": r"A commit to `\1`",
}


def titled(writes: Iterable[Withheld]) -> list[tuple[str, str]]:
    """Titles and texts. A repeated write is shown once: the agent may retry a push that it does not see arrive."""
    return [(_title(write.what), strip_markers(write.text).rstrip()) for write in dict.fromkeys(writes)]


def _title(what: str) -> str:
    for pattern, title in _TITLES.items():
        if match := re.fullmatch(pattern, what):
            return match.expand(title)
    return code(what)
