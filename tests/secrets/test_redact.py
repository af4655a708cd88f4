import base64
import json
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handbell.secrets.matcher import TOKEN_SHAPES, redact_data
from handbell.secrets.store import Secrets

JWT = "eyJhbGciOiJub25lIn0.eyJzdWIiOiJhIn0.c2ln-_"
KEY_LINES = ["A1b2" * 16, "C3d4" * 16]
KEY = "\n".join(["-----BEGIN RSA PRIVATE KEY-----", *KEY_LINES, "Zg==", "-----END RSA PRIVATE KEY-----"])


def knowing(*secrets):
    known = Secrets()
    known.add(*secrets)
    return known.redact


@pytest.mark.parametrize(
    ("token", "label"),
    [
        *((f"gh{kind}_{'a1' * 18}", "GITHUB_TOKEN") for kind in "pousr"),
        (f"ghs_12345_{JWT}", "GITHUB_TOKEN"),
        (f"github_pat_{'A' * 22}_{'b' * 59}", "GITHUB_TOKEN"),
        (f"sk-ant-api03-{'x_' * 20}", "ANTHROPIC_KEY"),
        (f"ASIA{'A2' * 8}", "AWS_KEY_ID"),
        (f"xoxb-{'1-' * 8}a", "SLACK_TOKEN"),
        (JWT, "JWT"),
        (KEY, "PRIVATE_KEY"),
        (json.dumps(KEY)[1:-1], "PRIVATE_KEY"),
        (KEY.partition("\nZg")[0], "PRIVATE_KEY"),
    ],
    ids=lambda value: value[:12],
)
def test_a_token_is_replaced_by_its_label(token, label):
    for before in ("", "key=", "\x1b[31m", "\\n", "\\u0022", "%20", "密钥"):
        assert TOKEN_SHAPES.redact(f"{before}{token}. Next") == f"{before}[REDACTED_{label}]. Next"


def test_what_only_resembles_a_token_is_left_alone():
    text = "ghp_short risk-ant-colony-optimisation-note EURASIAAAAAAAAAAAAAAAAA -----BEGIN PRIVATE KEY-----\r\n"
    assert TOKEN_SHAPES.redact(text) == text


def test_a_value_is_redacted_however_it_is_escaped():
    secret = 'pass "wörd"/+&1'
    for spelling in (secret, quote(secret), quote_plus(secret), json.dumps(secret)[1:-1]):
        assert knowing(f" {secret}\n")(f"<{spelling}>") == "<[REDACTED]>"


@given(st.text("abc123?>~", min_size=12), st.binary(max_size=20), st.binary(max_size=5))
def test_a_value_is_redacted_anywhere_in_base64(secret, before, after):
    assert "[REDACTED]" in knowing(secret)(base64.b64encode(before + secret.encode() + after).decode())


def test_each_line_of_a_key_is_redacted_alone():
    assert knowing(KEY)(f"2\t{KEY_LINES[1]} Zg==") == "2\t[REDACTED] Zg=="


def test_a_very_short_value_does_not_wreck_the_text():
    assert knowing("", "e", "true")("that is true") == "that is true"


def test_overlapping_values_leave_no_half_and_a_known_shape_keeps_its_label():
    assert knowing("abcdefgh", "efghijkl", JWT)(f"abcdefghijkl {JWT}") == "[REDACTED] [REDACTED_JWT]"


def test_every_string_of_a_json_value_is_redacted():
    value = {"hunter2hunter2": [1, None, {"a": "is hunter2hunter2"}]}
    assert redact_data(value, knowing("hunter2hunter2")) == {"[REDACTED]": [1, None, {"a": "is [REDACTED]"}]}


@given(st.text("abcdef0123", min_size=8), st.lists(st.text(st.characters(categories=["P", "Z", "Lo"])), min_size=1))
def test_only_the_secret_is_changed(secret, pieces):
    pieces = [f" {piece} " for piece in pieces]
    assert knowing(secret)(secret.join(pieces)) == "[REDACTED]".join(pieces)
