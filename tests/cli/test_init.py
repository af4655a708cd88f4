import json
import subprocess
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from handbell.cli.app import app
from handbell.cli.init import Kind
from handbell.domain.errors import Problem

ROOT = Path(__file__).parents[2]
MENTIONS = Path(".github/workflows/handbell-mentions.yml")
TESTS = {"tests/test_a.py": ""}
NODE = {"package.json": '{"scripts": {"test": "vitest run"}}'}
GO = {"go.mod": "", "a/a_test.go": ""}
JAVA = {"src/test/java/ATest.java": ""}

pytestmark = pytest.mark.usefixtures("repository")


def init(*words):
    return CliRunner().invoke(app, ["init", *words], catch_exceptions=False).stdout


@pytest.mark.parametrize("kind", Kind)
def test_init_writes_the_example_and_says_what_is_left(kind):
    said = init(kind)
    assert Path(f".github/workflows/handbell-{kind}.yml").read_text() == (ROOT / f"examples/{kind}.yml").read_text()
    assert "Replace OWNER/handbell@v0" in said and "ANTHROPIC_API_KEY" in said


def test_init_names_a_workflow_that_answers_mentions_already():
    MENTIONS.parent.mkdir(parents=True, exist_ok=True)
    MENTIONS.with_name("broken.yml").write_text("on: [")
    for name, kind in {"claude.yml": "mentions", "other.yml": "review"}.items():
        MENTIONS.with_name(name).write_text((ROOT / f"examples/{kind}.yml").read_text())
    assert "already answered by claude.yml." in " ".join(init().split())


def test_init_takes_another_action():
    assert "OWNER" not in init("--action", "acme/handbell@v1")
    assert "uses: acme/handbell@v1" in Path(".github/workflows/handbell-mentions.yml").read_text()


def test_a_pinned_action_needs_no_exception_for_being_unpinned():
    said = init("review", "--action", f"acme/handbell@{'a' * 40}")
    assert "unpinned" not in said + Path(".github/workflows/handbell-review.yml").read_text()


def test_init_overwrites_nothing(repository):
    repository(".github/workflows/handbell-review.yml", "mine")
    with pytest.raises(Problem, match="already exists"):
        init("mentions", "review")
    assert [path.read_text() for path in Path(".github/workflows").iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("files", "set_up", "verify"),
    [
        (
            TESTS | {"uv.lock": "", "pyproject.toml": "[dependency-groups]\nqa = ['pytest>8']"},
            "uv sync --locked --group qa",
            "uv run --no-sync pytest",
        ),
        (
            TESTS | {"pyproject.toml": "[tool.poetry.group.qa.dependencies]\npytest = '*'"},
            "poetry install --with qa",
            "poetry run pytest",
        ),
        (
            TESTS | {"pyproject.toml": "\ufeff[project.optional-dependencies]\r\nqa = ['PyTest']\r\n"},
            ".[qa]",
            "python -m pytest",
        ),
        (TESTS | {"requirements/dev.txt": "pytest-cov\npytest==8"}, "-r requirements/dev.txt", "python -m pytest"),
        (NODE | {"package-lock.json": "", ".nvmrc": "22"}, "npm ci", "npm test"),
        (NODE | {"package-lock.json": "", ".gitignore": "*-lock.json"}, "--no-package-lock", "npm test"),
        (NODE | {"pnpm-lock.yaml": ""}, "pnpm install", "pnpm test"),
        ({"package.json": '{"packageManager": "yarn@4.0.0", "scripts": {"test": "jest"}}'}, "corepack", "yarn test"),
        (NODE | {"bun.lock": ""}, "setup-bun", "bun run test"),
        (GO | {"package.json": "{}"}, "go mod download", "go test ./..."),
        ({"Cargo.toml": "", "Cargo.lock": ""}, "cargo fetch --locked", "cargo test --workspace"),
        (
            JAVA | {"pom.xml": "<java.version>21</java.version>"},
            "java-version: '21'",
            "mvn --batch-mode test --offline",
        ),
        (JAVA | {"build.gradle": "", "gradlew": ""}, "./gradlew", "./gradlew --no-daemon test --offline"),
        ({"Gemfile": "gem 'rspec'", "spec/a_spec.rb": ""}, "bundle install", "bundle exec rspec"),
        (
            {"Gemfile": "", "Rakefile": "Rake::TestTask.new", "test/a_test.rb": ""},
            "setup-ruby",
            "bundle exec rake test",
        ),
        ({"Makefile": "all:\n\tcc a.c\ntest: all\n\t./a.out\n"}, "", "make test"),
        (NODE | GO, "go mod download", "npm test && go test ./..."),
    ],
)
def test_the_tests_are_set_up_and_verified(repository, files, set_up, verify):
    subprocess.run(["git", "init", "--quiet"], check=True)
    for name, text in files.items():
        repository(name, text)
    assert f"`{verify}`" in init()
    _, *between, last = yaml.safe_load(MENTIONS.read_text())["jobs"]["answer"]["steps"]
    assert last["with"]["verify"] == verify
    assert set_up in yaml.safe_dump(between, width=200) and bool(between) == bool(set_up)
    [step] = json.loads(CliRunner().invoke(app, ["check", "--json"]).stdout)
    assert step["problems"] == []


@pytest.mark.parametrize(
    ("files", "why"),
    [
        ({"package.json": '{"scripts": {"test": "echo no test specified && exit 1"}}'}, "no test command"),
        ({"Makefile": "test := 1\n", "go.mod": "", "node_modules/a/a_test.go": ""}, "no test command"),
        (NODE | {"yarn.lock": "", "package-lock.json": ""}, "which package manager"),
        ({"package.json": '{"scripts": {"test": "jest --watch"}}'}, "never ends"),
        ({"package.json": "{"}, "package.json cannot be read"),
        (NODE | TESTS | {"requirements.txt": "django"}, "pytest is not among"),
        (TESTS | {"pyproject.toml": "dependency-groups = {'a; b' = ['pytest'], c = 1}"}, "pytest is not among"),
        ({"Makefile": "test:\n\tdocker compose run test\n"}, "needs Docker"),
        ({"Makefile": "test: up\n\t./t\nup:\n\tdocker compose up\n"}, "needs Docker"),
        ({"package.json": '{"scripts": {"test": "npm run test:e2e", "test:e2e": "playwright test"}}'}, "a browser"),
        ({"package.json": '{"scripts": {"test": "ng test"}}'}, "a browser"),
    ],
)
def test_nothing_is_guessed(repository, files, why):
    for name, text in files.items():
        repository(name, text)
    assert why in init()
    assert MENTIONS.read_text() == (ROOT / "examples/mentions.yml").read_text()
