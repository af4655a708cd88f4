import pytest

from handbell.secrets.store import Secrets

TOKEN = "ghp_" + "a1" * 18
CREDENTIAL, TOOL_CREDENTIAL, TOOL_VALUE = "a-credential-of-the-run", "a-credential-of-a-tool", "a-long-value-of-a-tool"


@pytest.mark.parametrize(
    ("value", "redacted", "refused", "scrubbed"),
    [
        (CREDENTIAL, True, True, True),
        ("shortish-key", True, True, False),
        (TOOL_CREDENTIAL, True, True, True),
        (TOOL_VALUE, True, False, False),
        (TOKEN, True, False, False),
    ],
)
def test_each_kind_of_secret_is_kept_from_its_own_places(value, redacted, refused, scrubbed):
    secrets = Secrets()
    secrets.add(CREDENTIAL, "shortish-key")
    secrets.add_from_tools([TOOL_VALUE, TOOL_CREDENTIAL], [TOOL_CREDENTIAL])
    matchers = secrets.redacted, secrets.refused, secrets.scrubbed
    assert [matcher.within(value) for matcher in matchers] == [redacted, refused, scrubbed]


def test_no_push_may_hold_a_placeholder():
    secrets = Secrets()
    placeholder = secrets.placeholders.of(CREDENTIAL)
    assert secrets.refused.within(placeholder)
