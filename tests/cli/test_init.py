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
UNITTEST = "import unittest\nclass A(unittest.TestCase):\n    def test_a(self): pass\n"
VENV = 'python3 -m venv "$RUNNER_TEMP/venv"; source "$RUNNER_TEMP/venv/bin/activate"'


@pytest.fixture(autouse=True)
def project(repository):
    """Writes files into a git repository."""
    subprocess.run(["git", "init", "--quiet"], check=True)
    return lambda files: [repository(name, text) for name, text in files.items()]


def init(*words):
    return CliRunner().invoke(app, ["init", *words], catch_exceptions=False).stdout


def steps():
    return yaml.safe_load(MENTIONS.read_text())["jobs"]["answer"]["steps"]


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
    ("files", "verify"),
    [
        (
            TESTS | {"uv.lock": "", "pyproject.toml": "[dependency-groups]\nqa = ['pytest>8']"},
            "pipx run uv run --locked --group qa pytest",
        ),
        (TESTS | {"pyproject.toml": "[tool.uv]\ndev-dependencies = ['pytest']"}, "pipx run uv run pytest"),
        (
            TESTS | {"pyproject.toml": "[tool.poetry.group.qa.dependencies]\npytest = '*'"},
            "pipx run poetry install --with qa; pipx run poetry run pytest",
        ),
        (
            TESTS | {"pyproject.toml": "\ufeff[project.optional-dependencies]\r\nqa = ['PyTest']\r\n"},
            f"{VENV}; pip install -e '.[qa]'; python -m pytest",
        ),
        (
            TESTS | {"requirements/dev.txt": "pytest==8"},
            f"{VENV}; pip install -r requirements/dev.txt; python -m pytest",
        ),
        (TESTS | {"tox.ini": "[tox]\r\n[testenv]\r\ncommands = pytest"}, f"{VENV}; pip install tox; tox -e py"),
        (
            TESTS | {"pyproject.toml": "[tool.tox.env_run_base]\ncommands = [['pytest']]"},
            f"{VENV}; pip install tox; tox -e py",
        ),
        (
            TESTS | {"tox.ini": "[testenv]\ndeps = a\ncommands =\n  mypy\n  pytest"},
            f"{VENV}; pip install tox; tox -e py",
        ),
        *(
            ({"tests/test_a.py": UNITTEST, "tox.ini": tox}, f"{VENV}; python -m unittest discover -s tests")
            for tox in (
                "[testenv]\ndeps = a\n[testenv:unit]\ncommands = python -m unittest",
                "[testenv]\ncommands =\n    unit: python -m unittest",
                "[testenv]\ncommands = flake8\ndescription = test",
            )
        ),
        (
            {"tests/test_a.py": UNITTEST, "requirements-dev.txt": "mock", "requirements-docs.txt": "sphinx"},
            f"{VENV}; pip install -r requirements-dev.txt; python -m unittest discover -s tests",
        ),
        (
            TESTS | {"setup.py": "setup(extras_require={'typing': ['pytest'], 'test': ['mock', 'pytest']})"},
            f"{VENV}; pip install -e '.[test]'; python -m pytest",
        ),
        ({"tests/test_a.py": UNITTEST}, f"{VENV}; python -m unittest discover -s tests"),
        (
            {"tests/test_a.py": UNITTEST, "tests/__init__.py": "", "setup.py": "", "tox.ini": "[flake8]"},
            f"{VENV}; pip install -e .; python -m unittest discover -s .",
        ),
        (NODE | {"package-lock.json": ""}, "npm ci; npm test"),
        (NODE | {"package-lock.json": "", ".gitignore": "*-lock.json"}, "npm install; npm test"),
        (NODE | {"pnpm-lock.yaml": ""}, "npx --yes pnpm install --frozen-lockfile; npx --yes pnpm run test"),
        (
            {"package.json": '{"packageManager": "yarn@4.0.0+sha1.a", "scripts": {"test": "jest"}}'},
            "npx --yes @yarnpkg/cli-dist@4.0.0 install; npx --yes @yarnpkg/cli-dist@4.0.0 run test",
        ),
        (NODE | {"bun.lock": ""}, "npx --yes bun install --frozen-lockfile; npx --yes bun run test"),
        (GO | {"package.json": "{}"}, "go test ./..."),
        ({"Cargo.toml": ""}, "cargo test --workspace"),
        (JAVA | {"pom.xml": "<project/>"}, "mvn --batch-mode test"),
        (JAVA | {"build.gradle": "plugins {}", "gradlew": ""}, "./gradlew --no-daemon test"),
        ({"Gemfile": "gem 'rspec'", "spec/a_spec.rb": ""}, "bundle install; bundle exec rspec"),
        (
            {"Gemfile": "", "Rakefile": "Rake::TestTask.new", "test/a_test.rb": ""},
            "bundle install; bundle exec rake test",
        ),
        ({"Makefile": "all:\n\tcc a.c\ntest: all\n\t./a.out\n"}, "make test"),
        (NODE | GO, "npm install; npm test; go test ./..."),
    ],
)
def test_verify_installs_and_tests_with_no_step_that_installs(project, files, verify):
    project(files)
    init()
    assert "; ".join(steps()[-1]["with"]["verify"].splitlines()) == verify
    assert not [step for step in steps() if "run" in step]


@pytest.mark.parametrize(
    ("files", "inputs"),
    [
        (
            {"test_a.py": UNITTEST, "pyproject.toml": "[project]\nrequires-python = '>=3.9,<3.12'"},
            [{"python-version-file": "pyproject.toml"}],
        ),
        ({"test_a.py": UNITTEST, "setup.py": "python_requires='>=3.8, <3.11'"}, [{"python-version": ">=3.8 <3.11"}]),
        (
            {"test_a.py": UNITTEST, "pyproject.toml": "project.requires-python = '>=3.9'", ".python-version": "3.10"},
            [{"python-version-file": ".python-version"}],
        ),
        ({"test_a.py": UNITTEST}, []),
        (NODE | GO | {".nvmrc": "22"}, [{"node-version-file": ".nvmrc"}, {"go-version-file": "go.mod"}]),
        (JAVA | {"pom.xml": "<java.version>21</java.version>"}, [{"distribution": "temurin", "java-version": "21"}]),
    ],
)
def test_the_version_of_the_language_is_the_projects(project, files, inputs):
    project(files)
    init()
    assert [step["with"] for step in steps()[1:-1]] == inputs


def test_check_finds_no_fault_in_a_workflow_with_a_recipe(project):
    project(NODE | GO | {"test_a.py": UNITTEST})
    init()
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
        ({"test_a.py": UNITTEST, "test_b.py": "def test_b(): pass"}, "unittest would not find"),
        ({"tests/test_a.py": UNITTEST, "tests/more/test_b.py": UNITTEST}, "unittest would not find"),
        ({"a_test.py": UNITTEST}, "unittest would not find"),
        ({"Makefile": "test:\n\tdocker compose run test\n"}, "needs Docker"),
        ({"Makefile": "test: up\n\t./t\nup:\n\tdocker compose up\n"}, "needs Docker"),
        ({"package.json": '{"scripts": {"test": "npm run test:e2e", "test:e2e": "playwright test"}}'}, "a browser"),
        ({"package.json": '{"scripts": {"test": "ng test"}}'}, "a browser"),
    ],
)
def test_nothing_is_guessed(project, files, why):
    project(files)
    assert why in " ".join(init().split())
    assert MENTIONS.read_text() == (ROOT / "examples/mentions.yml").read_text()


@pytest.mark.parametrize(("listed", "is_named"), [("", True), ("Parameterized==1", False)])
def test_a_test_import_that_nothing_installs_is_named(project, listed, is_named):
    imports = "import os.path\nimport app\nfrom parameterized import parameterized\n"
    project({"tests/test_a.py": imports + UNITTEST, "app/__init__.py": "", "requirements.txt": listed})
    assert ("Install `parameterized` in" in init()) == is_named
