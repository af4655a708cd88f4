import re
from urllib.parse import parse_qs, urlsplit

import pytest

from handbell.delivery.pull_request import TITLE_LIMIT, Proposal
from handbell.domain.event import Subject
from handbell.domain.thread import GHOST
from handbell.text.invisible import strip_invisible


def proposal(title="Add"):
    subject = Subject(number=7, is_pull=False, title="it dont work", body="", author=GHOST)
    return Proposal(subject=subject, elsewhere="", work_title=title, evidence="`make test` passed.", redact=str)


@pytest.mark.parametrize(
    "words",
    ["Fixes #3 for @acme/team", "Closes #7", "resolves acme/other#3", "`fixes #3`", "fix &num;3 &commat;acme/team"],
)
def test_repeated_words_close_nothing_and_ping_nobody(words):
    made = proposal(words)
    body = made.body(f"{words}\n\n```\nCloses: #3\n```")
    assert re.findall(r"(?i)(?:close|fixe?|resolve)s?:? \S*(?:#|&num;)\d+|(?:@|&commat;)acme", body) == ["Closes #7"]
    assert not re.search(r"#\d|@\w", made.title) and strip_invisible(made.title) == words


def test_the_text_has_the_evidence_and_keeps_markdown_and_code():
    answer = "## Why\n\n**Because** of `@cache`:\n\n```python\n@cache\ndef fix(): return '#1'\n```"
    assert proposal().body(answer) == f"Closes #7.\n\n`make test` passed.\n\n{answer}"


def test_the_link_has_the_same_title(job):
    made = proposal("Add & subtract " * 20)
    query = parse_qs(urlsplit(made.link(job, "main", "claude/x")).query)
    assert (query["title"], len(made.title)) == ([made.title], TITLE_LIMIT)
    assert query["body"] == ["Closes #7.\n\n`make test` passed."]
