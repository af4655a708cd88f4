import base64
from urllib.parse import quote

from hypothesis import given
from hypothesis import strategies as st

from handbell.secrets.matcher import Matcher

SECRET = "made/up+" + "0123456789" * 8
FINDER = Matcher([SECRET, "short"])
ENCODINGS = [
    str.encode,
    lambda text: text.encode("utf-16"),
    lambda text: text.encode().hex().encode(),
    lambda text: quote(text, safe="").encode(),
    lambda text: base64.encodebytes(text.encode()),
]


@given(st.text(), st.text(), st.sampled_from(ENCODINGS), st.integers(1, 200))
async def test_a_secret_is_found_in_any_encoding_wherever_the_chunks_end(before, after, encode, size):
    content = encode(before + SECRET + after)

    async def chunks():
        for start in range(0, len(content), size):
            yield content[start : start + size]

    assert await FINDER.found_in_stream(chunks()) == FINDER.found_in(content) == {SECRET}


def test_neither_a_part_of_a_secret_nor_one_that_could_be_any_word_is_found():
    assert not FINDER.found_in(f"{SECRET[:-1]} short".encode())
