import pytest

from handbell.secrets.guessing import tool_credentials, tool_values

JOB = {"GITHUB_REPOSITORY": "acme-corporation/widgets", "GITHUB_SHA": "3f" * 20, "GITHUB_TOKEN": "t0" * 10}


def secrets_in(name, value):
    return list(tool_values([(name, value)], JOB))


@pytest.mark.parametrize(
    ("name", "value", "parts"),
    [
        ("PASSWORD", "swordfish", []),
        ("TRACKER", "correct-horse-battery", []),
        ("TRACKER", "aB3dE6gH", []),
        ("COPY", JOB["GITHUB_TOKEN"], []),
        ("NOTIFY", "https://chat.example/services/T01/x9Kq2LmP0vRs", []),
        ("DATABASE", "postgres://app:p%40ssphrase@db/main", ["p@ssphrase"]),
        ("HEADER", "Bearer abcdefghij", ["abcdefghij"]),
    ],
)
def test_what_may_be_a_secret_is_redacted(name, value, parts):
    assert secrets_in(name, value) == [value, *parts]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("USE_TOKEN", "true"),
        ("PROJECT_KEY", "WEB"),
        ("STAGE", "production"),
        ("REGION", "ap-southeast-2"),
        ("TRACKER_URL", "https://tracker.example.com:8443/api/v2/"),
        ("CONFIG", "./config/tools/tracker.yml"),
        ("REPOSITORY", JOB["GITHUB_REPOSITORY"]),
        ("COMMIT", JOB["GITHUB_SHA"]),
    ],
)
def test_what_is_short_or_plainly_public_is_left_alone(name, value):
    assert secrets_in(name, value) == []


@pytest.mark.parametrize(
    ("name", "value", "refused"),
    [
        ("TRACKER_TOKEN", " 4f1c9a07d2\n", ["4f1c9a07d2"]),
        ("PASSWORD", "correct-horse-battery", ["correct-horse-battery"]),
        ("NOTIFY", "https://chat.example/services/T01/x9Kq2LmP0vRs7TbW", ["x9Kq2LmP0vRs7TbW"]),
        ("DATABASE", "postgres://app:p%40ssphrase@db/main", ["p@ssphrase"]),
        ("OTHER", f"ghp_{'a1' * 18}", [f"ghp_{'a1' * 18}"]),
        ("CREDENTIALS", "current-context: staging\nuser: x9Kq2LmP0vRs7TbW", ["x9Kq2LmP0vRs7TbW"]),
        ("PROJECT", "widgets-production-europe", []),
        ("MODEL", "Qwen2Coder-32B-Instruct", []),
        ("BASELINE", "9c" * 20, []),
        ("SHEET_ID", "x9Kq2LmP0vRs7TbW", []),
        ("DB_PASSWORD", "postgres", []),
        ("DATABASE", "postgres://postgres:postgres@localhost/test", []),
        ("TOKEN_URL", "https://login.example.com/oauth2/token", []),
        ("KEY_FILE", "./config/deploy.pem", []),
    ],
)
def test_only_what_is_surely_a_credential_is_refused_in_a_push(name, value, refused):
    assert list(tool_credentials([(name, value)], JOB)) == refused
