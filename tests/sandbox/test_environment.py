import pytest

from handbell import __version__
from handbell.runner.job import read_job
from handbell.sandbox.environment import agent_environment, is_written_out, workflow_values
from handbell.secrets.guessing import needs_withholding

SECRETS = {
    "DEPLOY_TOKEN": "deploy-6161",
    "npm_config__authToken": "abc",
    "PGPASSWORD": "123",
    "MYSQL_PWD": "hunter2",
    "OPENAI_API_KEY": "abc",
    "AWS_SECRET_ACCESS_KEY": "abc",
    "SLACK_WEBHOOK": "https://hooks.test/abc",
    "DATABASE": "postgres://app:hunter2@db/app",
    "CACHE": "redis://:hunter2@cache",
    "INNOCENT": "ghp_" + "a" * 36,
    "CERTIFICATE": "-----BEGIN RSA PRIVATE KEY-----\nabc",
}
ORDINARY = {
    "PWD": "/work",
    "KEYBOARD": "us",
    "GIT_AUTHOR_NAME": "Ada",
    "MAX_MCP_OUTPUT_TOKENS": "50000",
    "CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1",
    "TOKENIZERS_PARALLELISM": "off",
    "GIT_CONFIG_KEY_0": "core.autocrlf",
    "MIRROR": "ssh://git@mirror.test:22/a",
}


@pytest.fixture
def given(variables):
    def make(more, secrets=(), untrusted_actor=False):
        return agent_environment(read_job(variables | more), secrets, untrusted_actor=untrusted_actor)

    return make


def test_credentials_and_command_files_are_withheld(given):
    names = ["HANDBELL_INPUT_PROMPT", "GH_TOKEN", "GITHUB_TOKEN", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STATE"]
    names += [
        "GITHUB_OUTPUT",
        "ACTIONS_ID_TOKEN_REQUEST_URL",
        "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
        "ACTIONS_RUNTIME_TOKEN",
    ]
    assert not given(dict.fromkeys(names, "value")).keys() & {*names, "HANDBELL_JOB_TOKEN"}


def test_a_copy_of_a_secret_is_withheld_under_any_name(given, job, header):
    copies = {"A": "key=model/secret!", "B": header(job.token), "C": "model%2Fsecret", "D": "first line\r\nsecond line"}
    assert not given(copies, [job.token, "model/secret", "first line\nsecond line"]).keys() & copies.keys()


def test_a_dummy_key_takes_nothing_with_it(given):
    assert given({"NODE_ENV": "test"}, ["test", ""])["NODE_ENV"] == "test"


def test_a_writers_run_keeps_the_jobs_other_secrets(given):
    assert given(SECRETS).items() >= SECRETS.items()


def test_a_strangers_run_loses_what_looks_secret(given):
    environment = given(SECRETS | ORDINARY, untrusted_actor=True)
    assert not environment.keys() & SECRETS.keys()
    assert environment.items() >= ORDINARY.items()


@pytest.mark.parametrize(
    ("value", "untrusted_actor", "dropped"),
    [("1", False, True), (" True", False, True), ("0", False, False), ("0", True, True)],
)
def test_the_scrub_variable_asks_for_our_dropping_and_is_not_passed_on(given, value, untrusted_actor, dropped):
    environment = given(SECRETS | {"CLAUDE_CODE_SUBPROCESS_ENV_SCRUB": value}, untrusted_actor=untrusted_actor)
    assert "CLAUDE_CODE_SUBPROCESS_ENV_SCRUB" not in environment
    assert ("DEPLOY_TOKEN" not in environment) == dropped


def test_git_still_starts_when_one_of_its_numbered_settings_is_withheld(given, git, job, header):
    settings = {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": "http.extraheader",
        "GIT_CONFIG_VALUE_0": header(job.token),
    }
    assert "extraheader" not in git("config", "--list", env=given(settings, [job.token]))


WORKFLOW = """
env:
  AUTH_MODE: none  # for the tests\r
  "SECRET_KEY": 'it''s only for tests'
  SIGNING_KEY: |-
    first line
    second line
  DEPLOY_TOKEN: ${{ secrets.DEPLOY_TOKEN }}
  DB_PASSWORD: &db anchored
  ALIAS_PASSWORD: *db
  PIN_PASSWORD: 0123
  MATRIX_AUTH: ${{ matrix.auth }}
  FALLBACK_KEY: test-${{ secrets.KEY || 'dummy' }}
  CREDENTIALS: ${{ github.repository }}/fake.json
  API_KEY: ${{ secrets.API_KEY }}
  OTHER_API_KEY: same
matrix: {auth: [basic]}
with: {db-password: passed}
steps:
  - run: echo "PGPASSWORD=postgres" >> "$GITHUB_ENV"
"""


def is_withheld(name, value, job):
    return needs_withholding(name, value) and not is_written_out(name, value, workflow_values([WORKFLOW, "{"]), job)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("AUTH_MODE", "none"),
        ("SECRET_KEY", "it's only for tests"),
        ("SIGNING_KEY", "first line\nsecond line"),
        ("PGPASSWORD", "postgres"),
        ("ALIAS_PASSWORD", "anchored"),
        ("PIN_PASSWORD", "123"),
        ("MATRIX_AUTH", "basic"),
        ("FALLBACK_KEY", "test-dummy"),
        ("CREDENTIALS", "acme/widgets/fake.json"),
        ("CALLED_PASSWORD", "passed"),
        ("MYSQL_DSN", "root:pw@tcp(localhost:3306)/app"),
        ("DATABASE_URL", "postgresql+asyncpg://app:pw@localhost:5432/app.test?sslmode=disable&pool_size=5"),
        ("DATABASE_URL", "jdbc:postgresql://127.0.0.1/app?user=app&password=pw"),
        ("REDIS_DSN", "redis://[::1]:6379/0"),
    ],
)
def test_a_value_that_the_workflow_writes_out_and_a_local_url_arrive(name, value, job):
    assert not is_withheld(name, value, job)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DEPLOY_TOKEN", "postgres"),
        ("DB_PASSWORD", "anchor"),
        ("PGPASSWORD", "post"),
        ("API_KEY", "same"),
        ("FALLBACK_KEY", "test-real"),
        ("PGPASSWORD", "set-by-a-later-step"),
        ("DATABASE_URL", "postgres://app:pw@localhost.example.com/app"),
        ("DATABASE_URL", "postgres://app:pw@localhost/app?host=db.example.com"),
        ("DATABASE_URL", "mongodb://app:pw@localhost,db.example.com/app"),
        ("PROXIED", "http://localhost/?to=https://app:pw@example.com"),
        ("CALLBACK", "http://localhost/ghp_" + "a" * 36),
    ],
)
def test_any_other_value_that_looks_secret_is_withheld(name, value, job):
    assert is_withheld(name, value, job)


def test_claude_code_gets_a_temporary_folder_of_this_run_unless_the_job_names_one(given, job):
    assert given({})["CLAUDE_CODE_TMPDIR"] == str(job.scratch / "tmp")
    assert given({"CLAUDE_CODE_TMPDIR": "/scratch"})["CLAUDE_CODE_TMPDIR"] == "/scratch"


def test_the_agent_gets_a_stand_in_summary_and_handbells_name(given, job):
    environment = given({})
    assert environment["GITHUB_STEP_SUMMARY"] == str(job.folder / "summary.md")
    assert environment["CLAUDE_AGENT_SDK_CLIENT_APP"] == f"handbell/{__version__}"
