import pytest
from hypothesis import given
from hypothesis import strategies as st

from handbell.secrets.matcher import Matcher
from handbell.text.marker import Marker, outgoing, read_marker, strip_markers

MARKER = str(Marker("answer"))


def test_the_format_of_version_1_never_changes():
    written = "<!-- handbell:v1 kind=answer sticky=ci%20a branch=claude/a--%3Eb base=main fingerprint=0f -->"
    assert str(Marker("answer", "ci a", "claude/a-->b", "main", "0f")) == written


@given(st.text(), st.text(), st.text())
def test_any_values_come_back_and_stay_inside_the_comment(body, sticky, branch):
    marker = Marker("finding", sticky=sticky, branch=branch)
    assert read_marker(f"{body}\n\n{marker}\r\n") == marker
    assert str(marker).count(">") == 1 and str(marker).isprintable()


def test_a_later_releases_fields_are_ignored():
    assert read_marker("<!-- handbell:v1 kind=part colour=red -->") == Marker("part")


@pytest.mark.parametrize(
    "body", ["", f"{MARKER} quoted", "<!-- handbell:v2 kind=part -->", "<!-- handbell:v1 kind=x -->", "<!-- other -->"]
)
def test_anything_else_is_no_marker(body):
    assert read_marker(body) is None


@given(st.lists(st.sampled_from([MARKER, MARKER[:9], MARKER[9:], "a", "\n"])).map("".join))
def test_no_marker_can_be_assembled_from_pieces(text):
    assert MARKER not in strip_markers(text)


def test_going_out_changes_only_markers_and_secrets():
    redact = Matcher(["hunter2hunter2"]).redact
    code = "```suggestion\r\n<!-- note --> title='a' \u200d\r\n```"
    assert outgoing(f"{code} hunter2{MARKER}hunter2", redact) == f"{code} [REDACTED]"
