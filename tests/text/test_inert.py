import html
import re

import cmarkgfm
import pytest
from hypothesis import given
from hypothesis import strategies as st

from handbell.text.inert import Teams, inert
from handbell.text.sanitise import strip_invisible


@pytest.mark.parametrize(
    ("text", "trigger"),
    [
        ("Fixes #12", "#12"),
        ("CLOSES: acme/widgets#12", "#12"),
        ("resolved gh-12", "gh-12"),
        ("erledigt !12", "!12"),
        ("fix https://github.com/acme/widgets/issues/12", "issues/12"),
        ("fix https://github.com/acme/widgets/pull/12", "pull/12"),
        ("reopens https://gitea.example/acme/widgets/pulls/12", "pulls/12"),
        ("@octocat", "@octocat"),
        ("cc (@acme/everyone)", "@acme"),
        ("_@octocat_", "@octocat"),
        ("A typo [skip ci]", "[skip ci]"),
        ("A typo [No CI]", "[No CI]"),
    ],
)
def test_a_trigger_is_broken_and_reads_the_same(text, trigger):
    assert trigger not in inert(text)
    assert strip_invisible(inert(text)) == text
    assert inert(inert(text)) == inert(text)


def test_other_text_is_unchanged():
    text = "Fix `a_b` in C#, for me@example.com @ 5! See https://example.com/a [sic]"
    assert inert(text) == text


PIECES = [
    *"a1 \n\r\t\\`*_[]()<>&|~#!@:-+=.\u200b",
    *("    ", "\n\n", "1. ", "1) ", "```", "<b>", "<!--", "-->", "&#35;", "&commat;", "[^a]", "www.a.b", "http://a.b"),
]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_as_markdown_it_is_rendered_as_it_was_typed(text):
    page = cmarkgfm.github_flavored_markdown_to_html(inert(text, markdown=True))
    shown = re.sub(r'</?p>|<a href="mailto:[^"]*">|</a>', "", page)
    assert "<" not in shown
    assert strip_invisible(html.unescape(shown)).split() == strip_invisible(text).split()
    assert not re.search(r"[#!]\d|(?<!\w)@\w", html.unescape(shown))


@pytest.mark.parametrize("text", ["cc @acme/all", "(@ACME/all)", "&#64;acme/all", r"@acme\/all", "`a`\r\n@acme/ops-2"])
def test_a_mention_of_a_team_is_broken(text):
    assert Teams("acme", "Tell @acme/ops.").inert(text).count("\u2060") == 1


@pytest.mark.parametrize("text", ["@acme", "@types/node", "@Acme/Ops", "`@acme/all`", "```\r\n@acme/all\r\n```"])
def test_people_packages_code_and_the_workflows_own_teams_stay(text):
    assert Teams("acme", "Tell @acme/ops.").inert(text) == text
