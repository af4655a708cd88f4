import re
from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

import pytest

from handbell.delivery.pull_request import TITLE_LIMIT, link, propose
from handbell.text.sanitise import strip_invisible


@pytest.fixture
def proposal(delivery):
    delivery.evidence = "`make test` passed."
    return lambda title, answer="": propose(replace(delivery, work_title=title), answer)


@pytest.mark.parametrize(
    "words",
    ["Fixes #3 for @acme/team", "Closes #7", "resolves acme/other#3", "`fixes #3`", "fix &num;3 &commat;acme/team"],
)
def test_repeated_words_close_nothing_and_ping_nobody(proposal, words):
    title, body = proposal(words, f"{words}\n\n```\nCloses: #3\n```")
    assert re.findall(r"(?i)(?:close|fixe?|resolve)s?:? \S*(?:#|&num;)\d+|(?:@|&commat;)acme", body) == ["Closes #1"]
    assert not re.search(r"#\d|@\w", title) and strip_invisible(title) == words


def test_the_text_has_the_evidence_and_keeps_markdown_and_code(proposal):
    answer = "## Why\n\n**Because** of `@cache`:\n\n```python\n@cache\ndef fix(): return '#1'\n```"
    assert proposal("Add", answer)[1] == f"Closes #1.\n\n`make test` passed.\n\n{answer}"


def test_the_link_has_the_same_title(proposal, delivery, job):
    delivery.work_title = "Add & subtract " * 20
    title, _ = proposal(delivery.work_title)
    query = parse_qs(urlsplit(link(delivery, job, "main", "claude/x")).query)
    assert (query["title"], len(title)) == ([title], TITLE_LIMIT)
    assert query["body"] == ["Closes #1.\n\n`make test` passed."]
