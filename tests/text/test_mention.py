import pytest
from hypothesis import given
from hypothesis import strategies as st

from handbell.events.trigger import find_request


@pytest.mark.parametrize(
    "text",
    [
        "@claude",
        "Hey @CLAUDE, look",
        "**@Claude** fix it",
        "_@claude_ fix it",
        "(@claude) [@claude]",
        "[@claude](https://example.com)",
        "@claude's turn",
        "Done.@claude...next",
        "请@claude修复",
        "@claude、修正してください",
        "@claude님 고쳐주세요",
        "ช่วย@claudeแก้",
        "\ufeff@claude\r\nfix it",
        "> @claude earlier\r\n\r\n@claude again",
        "`@claude` is how: @claude go",
        "- item\n\n    @claude in a list",
        "| a |\n|---|\n| @claude |",
        "<details><summary>Log</summary>\n\n@claude why?\n</details>",
        "a stray ` then @claude",
        "[" * 5000 + " @claude",
    ],
    ids=lambda text: text[:40],
)
def test_a_mention_counts_as_people_type_it(text):
    assert find_request(text, "@claude") is not None


@pytest.mark.parametrize(
    "text",
    [
        *("@claudette", "@claude-bot", "@claude_bot", "@claude2", "@claude/team", "@claudeé", "@claude\u200bbot"),
        *("me@claude", "josé@claude", "me_@claude", "@claude.ai", "@claude@example.social", "node_modules/@claude"),
        *("https://example.com/?to=@claude", "[a](/?@claude)", "<https://example.com/#@claude>"),
        *("`@claude`", "```\n@claude\n```", "~~~\n@claude", "    @claude", "\t@claude", "<code>@claude</code>"),
        *("> @claude", "> quoted\n@claude too", "- > @claude", "<blockquote>@claude</blockquote>"),
        *("<!-- @claude -->", "<!--\n\n@claude", "![@claude](u)", '[a](u "@claude")', "[a]: u '@claude'"),
        *("<b title='@claude'>", "|a|\n|-|\n|b|@claude|", "[^a]: @claude", "&#64;claude", "@cl*aude*", ""),
    ],
)
def test_other_names_addresses_code_quotes_and_hidden_text_do_not(text):
    assert find_request(text, "@claude") is None


@pytest.mark.parametrize(
    ("phrase", "text", "request_"),
    [
        ("@claude", "`@claude a` then @claude  b\r\nc ", "b\nc"),
        ("/review", "Please /Review this", "this"),
        ("/review", "see src/review, ./review and /reviews", None),
        ("@claude triage", "@claude triage now", "now"),
        ("@claude triage", "@claude triaged it", None),
        ("__fix__", "__fix__ the test", "the test"),
        ("claude:", "claude:go", "go"),
        ("[ai]", "[AI] go", "go"),
        ("c++", "cc", None),
        ("бот", "работа", None),
        ("机器人", "请机器人修复", "修复"),
        ("@ai", "@a\u0131", None),
        ("", "anything", None),
    ],
)
def test_the_request_is_what_follows_the_phrase(phrase, text, request_):
    assert find_request(text, phrase) == request_


PIECES = ["@ai", "@AI", "@a\u0131", "@a\u0130", "@a", "i", "&#105;", "\u200b", "<!-- -->", "*", "`", ">", " ", "\r\n"]
TEXTS = st.lists(st.sampled_from(PIECES)).map("".join)


@given(TEXTS)
def test_a_match_implies_what_the_gate_looks_for(text):
    assert find_request(text, "@ai") is None or "@ai" in text.casefold()
