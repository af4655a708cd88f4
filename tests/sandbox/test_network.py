import asyncio

from hypothesis import given
from hypothesis import strategies as st

from handbell.sandbox.network import answer_query

HEADER = b"id\1\0\0\1\0\0\0\0\0\0"


def ask(query, known):
    async def exists(name):
        return name == known

    return asyncio.run(answer_query(query, exists))


def test_an_allowed_name_has_no_record_of_another_kind():
    answer = ask(HEADER + b"\1a\4test\0\0\x1c\0\1", "a.test")
    assert (answer[3] & 0xF, answer[6:8]) == (0, b"\0\0")  # "no such name" would make some resolvers drop its address


@given(st.binary(max_size=40))
def test_any_packet_gets_its_own_id_back_or_nothing(rest):
    assert ask(HEADER + rest, "")[:2] in (b"id", b"")
