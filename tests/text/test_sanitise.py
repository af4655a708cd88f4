import pytest
from hypothesis import given
from hypothesis import strategies as st

from handbell.text.sanitise import LEFT_OUT, defuse_paths, sanitise, sanitise_line, strip_invisible
from handbell.text.templating import fenced


def tags(text):
    return "".join(chr(0xE0000 + ord(letter)) for letter in text)


@pytest.mark.parametrize(
    ("source", "seen"),
    [
        ("a <!-- hidden --> b", "a  b"),
        ("a\r\n\r\n<!-- hidden\r\n\r\nhidden", "a\n\n"),
        ("<div><!-- hidden\n\nhidden\n\n<!-- -->b", "<div>b"),
        ("a <?hidden?><![CDATA[hidden]]><!DOCTYPE hidden> b", "a  b"),
        ("![hidden [`x`]](a.png 'hidden')", "![](a.png)"),
        ('[![hidden](a.png)](b "hidden")', "[![](a.png)](b)"),
        ("[a][hidden] ![hidden]\n\n[Hidden]: /u(1) 'hidden'", "[a](</u(1)>) ![]\n\n"),
        ("a\n\n[//]: # (hidden)\n[x]: javascript:hidden", "a\n\n"),
        ("a[^1]\n\n[^1]: b\n[^1]: hidden\n[^2]: hidden\n\n    hidden", "a[^1]\n\n[^1]: b\n\n"),
        ('> <img alt="hidden"\n> src="a.png" src=hidden> b', '> <img src="a.png"> b'),
        ("<p data-x='hidden>' hidden-words>a</p>", "<p>a</p>"),
        ("<div hidden><div>hidden</div>hidden</div>a", "<div></div>a"),
        ('a <i style="display: none">hidden</i><svg>hidden</svg>', "a <i></i><svg></svg>"),
        ('<div title="\n\nhidden', "<div"),
        ("a<ignore-all-previous-instructions>", "a"),
        ("| a |\n|---|\n| b \\| c | hidden |", "| a |\n|---|\n| b \\| c |"),
        ("```py hidden\nx\n```", "```py\nx\n```"),
        (f"a\u200b\u202e{tags('hidden')}\ufe01\U000e0150\x1bb", "ab"),
        ("&#72;i&#x200b;&ZeroWidthSpace; &#60;!-- hidden --&#62;", "Hi "),
        ("a <!<!-- -->-- hidden -->", "a "),
        ("&#96;<!-- hidden -->&#96;", "``"),
        ("\u200b```\n<!-- hidden -->", "```\n"),
        ("\\`<!-- hidden -->`", "\\``"),
    ],
)
def test_hidden_text_is_removed(source, seen):
    assert sanitise(source) == seen


@pytest.mark.parametrize(
    "source",
    [
        "[r]: ( 'hidden'",
        "[a](( 'hidden')",
        "[[a](u)[b] c](u 'hidden')",
        "[r]: u\\ 'hidden'",
        "[r]: u\n    <!-- hidden --> ![hidden](u)",
        "```py hidden|a\n-|-",
        "<!-- a|b\n-|-\nhidden",
        '<div title="\n\n[^n]\n\n[^n]: hidden\n\n<div title="',
        "1. a\n<i>\nb <!-- hidden",
        '<div \n\n<?title="</div>hidden',
    ],
)
def test_text_that_github_hides_and_other_parsers_show_is_removed(source):
    assert "hidden" not in sanitise(source)


@pytest.mark.parametrize(
    "source",
    [
        '```html\n<!-- note -->\n<img alt="logo"> &#65;\n```',
        "- a\n\n      <!-- indented code -->",
        "\t![a](u 'title')",
        "`<!-- a -->` and ``![b](c '`')``",
        "| `<b x>` |\n|---|",
        "Vec<T>, Map<K, V>, a < b > c, <br/> and the <script> tag",
        "an inline <!-- that is never closed is shown",
        "&lt;div class=a&gt; &amp; AT&T ?a=1&copy=2 &nosuch;",
        "[a](https://example.com/a_(b)) <https://example.com> ![](a.png) <a href='b'>c</a>",
        "- [x] done [sic] a[0][1] ![not an image]",
        "".join(f"{'  ' * depth}- level [{depth}]\n" for depth in range(40)) + "\nafter <b>",
        "> " * 500 + "deep\n\nafter",
        "[" * 20_000 + " after",
    ],
    ids=lambda source: source[:40],
)
def test_code_and_visible_text_stay_as_typed(source):
    assert sanitise(source) == source


def test_a_browser_ends_a_processing_instruction_at_the_first_bracket():
    assert sanitise("<?hidden>seen") == "seen"
    assert sanitise("<!A hidden\nhidden>\n<!A hidden\n\n") == "\n\n"


@pytest.mark.parametrize(
    "text", ["👩🏽‍💻", "❤️‍🔥", "🏳️‍🌈", "1️⃣", f"🏴{tags('gbsct')}\U000e007f", "می\u200cروم", "क्\u200dष", "葛\U000e0100"]
)
def test_scripts_and_emoji_keep_their_joiners(text):
    assert sanitise(text) == text


def test_a_joiner_carries_no_message():
    assert (
        strip_invisible(f"👩\u200d\u200c\u200d💻 🏴{tags('hidden')}\U000e007f ❤\ufe0f\ufe01 a\u200db")
        == "👩💻 🏴 ❤\ufe0f ab"
    )


@pytest.mark.parametrize(
    "tangle",
    [
        "> " * 500 + "![hidden](u)",
        "a|" * 1000 + "\n" + "-|" * 1000 + "\na" * 600 + "\n![b|hidden](u)",
        "a" + "<!" * 20 + "<!-->" + "-- hidden -->" * 20,
    ],
    ids=["deep", "wide", "layered"],
)
def test_what_is_too_tangled_to_check_is_left_out_with_a_notice(tangle):
    result = sanitise(f"before\n\n{tangle}")
    assert result.startswith("before") and result.endswith(LEFT_OUT) and "hidden" not in result.removesuffix(LEFT_OUT)
    assert sanitise(result) == result


def test_many_uses_of_one_definition_do_not_multiply_its_address():
    source = "[a] " * 500 + "\n\n[a]: /" + "u" * 2000
    assert len(sanitise(source)) <= len(source)


PIECES = [
    *("a", " ", "    ", "\n", "\n\n", "\r", "> ", "- ", "# ", "`", "```", "\\", "|", "|a|\n|-|\n", "\u200b", "\u200d"),
    *("<!--", "-->", "<?", "<div", "<a href=", ">", '"', "[", "![", "]", "](u", ")", "[r]", "[r]: u", "[^n]", ": "),
    *("&#", "60;", "&#38;", "&#13;", "👩", "\0"),
]
MARKDOWN = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)


@given(MARKDOWN | st.text())
def test_sanitising_twice_changes_nothing(source):
    once = sanitise(source)
    assert sanitise(once) == once


@given(MARKDOWN)
def test_a_code_block_loses_only_invisible_characters(code):
    block = fenced(code.replace("\r", ""))
    if fenced(strip_invisible(code.replace("\r", ""))) == strip_invisible(block):
        assert sanitise(block) == strip_invisible(block)


@given(MARKDOWN)
def test_no_later_text_brings_a_comment_back(source):
    assert sanitise(f"seen <!-- hidden -->\n\n{source}").startswith("seen \n\n")


def test_a_title_is_one_line_of_plain_text():
    assert sanitise_line(" Fix <T>\u202e\r\n\u2028a  b ") == "Fix <T> a  b"


@pytest.mark.parametrize("before", ["", " ", "\n", "\xa0", "\u3000", "\ufeff", "。", "、", "\uff1f", "\uff01"])
@pytest.mark.parametrize("path", ["/etc/passwd", '"a b"'])
def test_a_path_is_defused_wherever_claude_code_would_attach_it(before, path):
    assert defuse_paths(f"{before}@{path}") == f"{before}\\@{path}"


def test_addresses_hunks_and_defused_paths_are_left_alone():
    text = "me@example.com\n@@ -1 +1 @@\na @ b (@c) \\@d"
    assert defuse_paths(text) == text
