import zlib
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handbell.policy.writes import Refusal
from handbell.relay.push import FLUSH, Push, RefUpdate, packet, read_push, read_report, write_report

A, B, ZERO = "a" * 40, "b" * 40, "0" * 40
ids = st.binary(min_size=20, max_size=20).map(bytes.hex) | st.just(ZERO)
refs = st.text(st.characters(min_codepoint=0x21, exclude_categories=["Cs"]), min_size=1).map("refs/heads/{}".format)
commands = st.lists(st.builds(RefUpdate, ids, ids, refs), min_size=1, max_size=20, unique_by=lambda each: each.ref)


def section(*lines):
    return b"".join(packet(line.encode()) for line in lines) + FLUSH


def as_git_sends(commands, shallow=(), options=()):
    first, *others = [f"{each.old} {each.new} {each.ref}" for each in commands]
    capabilities = " report-status-v2 side-band-64k" + " push-options" * bool(options)
    opening = section(*(f"shallow {sha}" for sha in shallow), f"{first}\0{capabilities}", *others)
    return opening + (section(*options) if options else b"")


@given(commands, st.lists(ids), st.lists(st.text(min_size=1)), st.binary())
def test_commands_are_read_as_sent(commands, shallow, options, rest):
    head = as_git_sends(commands, shallow, options)
    assert read_push(head + rest) == Push(tuple(commands), sideband=True, pack_offset=len(head))


@given(commands, st.data())
def test_a_push_that_is_cut_short_is_refused(commands, data):
    head = as_git_sends(commands)
    with pytest.raises(Refusal):
        read_push(head[: data.draw(st.integers(0, len(head) - 1))])


@given(commands, st.data())
def test_a_damaged_push_is_refused_or_every_command_is_one_that_it_holds(commands, data):
    head = bytearray(as_git_sends(commands))
    head[data.draw(st.integers(0, len(head) - 1))] = data.draw(st.integers(0, 255))
    with suppress(Refusal):
        assert all(f"{each.old} {each.new} {each.ref}".encode() in head for each in read_push(bytes(head)).commands)


@given(commands, st.booleans(), st.data())
def test_a_report_is_read_as_written(commands, sideband, data):
    push = Push(tuple(commands), sideband, 0)
    reasons = {each.ref: "not this one. " * 30 for each in commands if data.draw(st.booleans())}
    expected = {each.ref: reasons.get(each.ref, "") for each in commands}
    assert dict(read_report(push, write_report(push, reasons))) == expected


@pytest.mark.parametrize(
    "head",
    [
        section("push-cert\0report-status", f"{A} {B} refs/heads/main\n", "push-cert-end\n"),
        section(f"{ZERO} {B} refs/heads/work\0report-status", f"{A} {B} refs/heads/work"),
        section(f"{A} {B} refs/heads/work\0report-status", f"{A.upper()} {B} refs/heads/main"),
        section(f"{A} {B} refs/heads/work\0report-status\n{A} {B} refs/heads/main"),
        section(f"{A} {B} refs/heads/work"),
        b"0001" + section(f"{A} {B} refs/heads/main\0report-status"),
        zlib.compress(section(f"{A} {B} refs/heads/main\0report-status")),
    ],
    ids=["signed", "one ref twice", "upper case", "two in a line", "no report", "delimiter", "compressed"],
)
def test_what_git_would_not_send_is_refused(head):
    with pytest.raises(Refusal):
        read_push(head)
