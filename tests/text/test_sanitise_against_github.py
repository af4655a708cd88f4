"""The sanitiser against cmark-gfm, which is GitHub's renderer, and an HTML5 parser in place of the browser.

GitHub's own filter of tags and attributes is not public, so the sources use no tag whose content it might drop.
"""

import re

import cmarkgfm
import html5lib
import pytest
from cmarkgfm.cmark import Options
from hypothesis import given, settings
from hypothesis import strategies as st

from handbell.text.sanitise import remove_hidden, sanitise, unix_lines

# Each `W` becomes a word of its own, too long to be kept as the name of a tag or of a language.
WORD = re.compile(r"word\d+x{24}")
PIECES = [
    *("W", "W", " W ", " W ", "W\n", " ", "  ", "    ", "\t", "\n", "\n", "\n\n", "\n\n", "\r\n", "\\", "_"),
    *("> ", "- ", "1. ", "# ", "---\n", "===\n", "*", "`", "``", "```", "~~~", "|", "|W|\n|-|\n", "-|-\n"),
    *("\n|-|\n", "\n:-\n", "W|W"),
    *("<!--", "-->", "<!-- W -->", "`<!-- W -->`", "<?", "?>", "<!A ", "<!a", "<![CDATA[", "]]>", "<", ">"),
    *("<div", "<div>", "</div>", "<b>", "</b>", "<pre>", "</pre>", '<img alt="W">'),
    *("[", "]", "![", "](u", "](u 'W')", "(", ")", ": ", "[r]", "\n\n[r]: u 'W'\n\n", "[^n]"),
    *("\n  ", "\n    ", "\n> ", "\n- ", "-\n", "2) ", "\n  \n", "\n'W'\n", "\\|", "![W][r]", "](<u> (W))"),
    *("http://a.b/", "www.a.b", "<http://a.b>", "&amp;", "&#32;"),
]
# With these the sanitiser can remove more than the page hides: footnotes move to the page's end, and the renderer's
# own quotation marks can close an attribute.
RISKY_PIECES = ['"', "'", "=", "<a href=", '<b title="', "[r]: u", "[r]: u 'W'\n", "[^n]: ", "[^n]\n\n[^n]: W\n\n"]


def sources(pieces):
    return st.lists(st.sampled_from(pieces), min_size=2, max_size=16).map("".join)


def with_words(source):
    numbers = iter(range(len(source)))
    return re.sub("W", lambda _: f"word{next(numbers)}{'x' * 24}", source)


def page(source):
    """The words that a reader sees, and those in the addresses of links and images."""
    options = Options.CMARK_OPT_UNSAFE | Options.CMARK_OPT_FOOTNOTES
    tree = html5lib.parseFragment(cmarkgfm.github_flavored_markdown_to_html(source, options))
    elements = [node for node in tree.iter() if isinstance(node.tag, str)]  # the others are comments
    text = [node.text for node in elements] + [node.tail for node in tree.iter()]
    addresses = [node.get(name) for node in elements for name in ("href", "src")]
    return (set(WORD.findall(" ".join(filter(None, parts)))) for parts in (text, addresses))


def leaked(source):
    shown, in_addresses = page(source := with_words(source))
    return set(WORD.findall(sanitise(source))) - shown - in_addresses


def lost(source):
    """In one pass. Later passes remove, on purpose, markup that forms when entities are decoded or text is removed."""
    shown, _ = page(source := with_words(source))
    return shown - set(WORD.findall(remove_hidden(unix_lines(source))))


@settings(max_examples=10 * settings.default.max_examples)
@given(sources(PIECES + RISKY_PIECES))
def test_what_the_page_hides_is_removed(source):
    assert not leaked(source)


@settings(max_examples=10 * settings.default.max_examples)
@given(sources(PIECES))
def test_what_the_page_shows_is_kept(source):
    assert not lost(source)


@pytest.mark.parametrize(
    "source",
    [
        "www.a.b`<!-- W -->`",
        "http://a.b/\\<!-- W -->",
        "http://a_b.c/`<!-- W -->`",
        "[http://a.b/`<!-- W -->`",
        "[^n]: W\n\nhttp://a.b/[^n]",
        "[^n]: W\n\na[^n]\n\n<!--",
        "<div><a href=W",
        '<pre><a href="W>',
        "|a|\n---\n[r]: u 'W'",
        "a|b\n|-|\n|![W|\n|-|\n](u)",
        "|a|\n|-|\n</b>\n`<!-- W -->`",
        "[r]: u\n---\n    <!-- W -->",
        "a\n    |a|\n|-|\n|a|W|",
        "`` `a` `<!-- W -->`",
        *(f"a {ticks}<!-- W -->{ticks}" for ticks in ("`" * 80, "`" * 81)),
        "a\n    ```|a\n-|-\n<b title='W'>|a",
        ">>1. \t<!-- W -->",
        "<div\n\n---\n<!--<b> W",
        "[r]: W\n''a",
        "[^n]: - \ta[^n] W",
        "a\n|-|\na|W",
        "a\n<b>\n:-\na|W",
        "<!a W",
        "a <!-- <!A W>",
        "[^n]\n\n[^n]: [^n]:\n    W",
        "[r]: u 'W'\na\n|-|",
        "- [r]: u\n\n\n    <!-- W -->",
        "![a](u 'W\\')",
        "- <!-- --><div\n  W",
        "- <div\n\n  W",
        "- <!-- --><?\n  W",
        "a <!W> <![CDATA[W]]]> <!-- W --->",
    ],
)
def test_where_github_differs_from_commonmark(source):
    assert (leaked(source), lost(source)) == (set(), set())
