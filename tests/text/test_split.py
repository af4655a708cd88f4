from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from handbell.text.split import BODY_LIMIT, split


def code_in(*texts):
    return [token for text in texts for token in MarkdownIt().parse(text) if token.type == "fence"]


def test_a_text_that_fits_is_untouched():
    assert split("a\r\nb", 4) == ["a\r\nb"]


def test_a_paragraphs_end_is_preferred_then_a_lines_then_a_words():
    assert split("one two\n\nthree\nfour", 15) == ["one two\n\n", "three\nfour"]
    assert split("one two\nthree four", 15) == ["one two\n", "three four"]
    assert split("one two three", 10) == ["one two ", "three"]


def test_the_limit_holds_in_bytes():
    assert [len(part) for part in split("語" * 30_000, BODY_LIMIT)] == [21_845, 8_155]


def test_no_part_is_blank_or_starts_with_an_empty_code_block():
    code = "```\n" + "x\n" * 46 + "```"
    assert split(code + "\n" * 300, 100) == [code]


def test_a_code_block_in_a_quoted_list_is_closed_and_reopened():
    parts = split("> - ````py\n" + ">   x = '```'\n" * 30 + ">   ````\n\nafter", 200)
    assert "".join(block.content for block in code_in(*parts)) == "x = '```'\n" * 30
    assert {block.info for block in code_in(*parts)} == {"py"}


@given(st.lists(st.text("ab `é", max_size=12), min_size=1, max_size=60), st.integers(100, 200))
def test_code_stays_code_and_prose_stays_prose(lines, limit):
    code = "".join(f"x{line}\n" for line in lines)
    parts = split(f"Before.\n\n```py\n{code}```\n\nAfter.", limit)
    assert "".join(block.content for block in code_in(*parts)) == code
    assert all(block.content for block in code_in(*parts))


@given(
    st.lists(st.sampled_from(["a", "語", "🙂", " ", "\n", "\n\n", "```", "~~~\n", "> ", "- "]), max_size=200),
    st.integers(8, 90),
)
def test_every_part_fits_and_no_word_is_lost(pieces, limit):
    text = "".join(pieces)
    parts = split(text, limit)
    assert all(len(part.encode()) <= limit for part in parts)
    remaining = iter("".join(parts))
    assert all(character in remaining for character in text if not character.isspace())
