"""Finds how a project installs its dependencies and runs its tests, from the files at its root."""

import json
import os
import re
import subprocess
import tomllib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

_NOT_SOURCE = re.compile(r"\..*|node_modules|vendor|target|build|dist|venv|env")
_PLAIN = re.compile(r"\w[\w./-]*", re.ASCII)  # a name that means the same in YAML and in a shell
_PYTEST = re.compile(r"^pytest(?![\w-])", re.IGNORECASE | re.MULTILINE)
_NODE_LOCKS = {
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
}
_JAVA_VERSION = re.compile(
    r"(?:<(?:maven\.compiler\.(?:release|source)|java\.version|release)>|JavaLanguageVersion\.of\(|jvmToolchain\("
    r"|JavaVersion\.VERSION_)(\d\d)\b"
)


class Unsure(Exception):
    """The project has tests, but its files do not say how to run them. The text says why."""


@dataclass(frozen=True)
class Recipe:
    test: str
    install: tuple[str, ...] = ()
    actions: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # that set a toolchain up, with inputs


class _Files:
    def __init__(self, root: Path) -> None:
        self.root = root

    def has(self, name: str) -> bool:
        """A file that git ignores will not be on the runner."""
        if not (self.root / name).exists():
            return False
        return subprocess.run(["git", "check-ignore", name], cwd=self.root, capture_output=True).returncode != 0

    def first(self, *names: str) -> str:
        return next(filter(self.has, names), "")

    def matching(self, *patterns: str) -> list[str]:
        names = (file.relative_to(self.root).as_posix() for pattern in patterns for file in self.root.glob(pattern))
        return sorted(name for name in names if _PLAIN.fullmatch(name) and self.has(name))

    def text(self, name: str) -> str:
        file = self.root / name
        return file.read_text(encoding="utf-8-sig", errors="replace") if file.is_file() else ""

    def parsed(self, name: str, parse: Callable[[str], Any]) -> Any:
        try:
            return parse(self.text(name))
        except ValueError as error:
            raise Unsure(f"{name} cannot be read ({error})") from error

    def any_named(self, *patterns: str) -> bool:
        for _, folders, files in os.walk(self.root):
            folders[:] = [folder for folder in folders if not _NOT_SOURCE.fullmatch(folder)]
            if any(fnmatchcase(file, pattern) for file in files for pattern in patterns):
                return True
        return False


def find_recipe(root: Path) -> Recipe:
    """One for all of the project's languages, since a `verify` that leaves one out would claim too much."""
    files = _Files(root)
    recipes = [recipe for find in (_python, _node, _go, _rust, _java, _ruby) if (recipe := find(files))]
    if not recipes:
        return _make(files)
    return Recipe(
        " && ".join(recipe.test for recipe in recipes),
        tuple(command for recipe in recipes for command in recipe.install),
        {action: inputs for recipe in recipes for action, inputs in recipe.actions.items()},
    )


def _at(document: Any, *keys: str) -> Any:
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document or {}


def _entries(document: Any, *keys: str) -> list[str]:
    """The items of a list, or the keys of a table."""
    found = _at(document, *keys)
    return list(map(str, found)) if isinstance(found, list | dict) else []


def _with_its_parts(name: str, scripts: Mapping[str, str]) -> str:
    """The text of a script or a Makefile's rule, with that of each one that it leads to by name."""
    names = [name] if name in scripts else []
    for one in names:
        words = dict.fromkeys(re.findall(r"[\w:./-]+", scripts[one]))
        names += [word for word in words if word in scripts and word not in names]
    return "\n".join(scripts[one] for one in names)


def _python(files: _Files) -> Recipe | None:
    requirements = files.matching("*requirements*.txt", "requirements/*.txt")
    is_project = requirements or files.first("pyproject.toml", "setup.py", "Pipfile")
    if not (is_project and files.any_named("test_*.py", "*_test.py", "tests.py")):
        return None
    project = files.parsed("pyproject.toml", tomllib.loads)
    kind, name = next(_lists_with_pytest(project), ("", ""))
    if kind and files.has("uv.lock"):
        option = {"group": f" --group {name}", "extra": f" --extra {name}"}.get(kind, "")
        return Recipe("uv run --no-sync pytest", ("pipx install uv", f"uv sync --locked{option}"))
    version = {"python-version-file": ".python-version"} if files.has(".python-version") else {"python-version": "3.x"}
    actions = {"actions/setup-python@v6": version}
    if kind and (files.has("poetry.lock") or _at(project, "tool", "poetry")):
        option = {"group": f" --with {name}", "extra": f" --extras {name}"}.get(kind, "")
        install = f"POETRY_VIRTUALENVS_IN_PROJECT=true poetry install{option}"
        return Recipe("poetry run pytest", ("pipx install poetry", install), actions)
    listed = [file for file in requirements if _PYTEST.search(files.text(file))][:1]
    if not listed and kind in ("", "dev"):
        raise Unsure("pytest is not among the Python project's dependencies")
    installs = [f"-r {file}" for file in dict.fromkeys(("requirements.txt", *listed)) if files.has(file)]
    if _at(project, "project") or files.has("setup.py"):
        installs.append(f"-e '.[{name}]'" if kind == "extra" else "-e .")
    if kind == "group" and not listed:
        installs += ["--upgrade pip", f"--group {name}"]
    return Recipe("python -m pytest", tuple(f"python -m pip install {words}" for words in installs), actions)


def _lists_with_pytest(project: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """The kind and the name of each list of dependencies that has it."""
    poetry = _at(project, "tool", "poetry")
    lists = {
        ("main", "main"): [*_entries(project, "project", "dependencies"), *_entries(poetry, "dependencies")],
        ("dev", "dev"): [*_entries(project, "tool", "uv", "dev-dependencies"), *_entries(poetry, "dev-dependencies")],
    }
    for kind, table, inner in (
        ("group", _at(project, "dependency-groups"), ()),
        ("group", _at(poetry, "group"), ("dependencies",)),
        ("extra", _at(project, "project", "optional-dependencies"), ()),
    ):
        lists |= {(kind, name): _entries(table, name, *inner) for name in _entries(table) if _PLAIN.fullmatch(name)}
    return (place for place, entries in lists.items() if any(map(_PYTEST.match, entries)))


def _node(files: _Files) -> Recipe | None:
    package = files.parsed("package.json", json.loads) if files.has("package.json") else {}
    scripts = {name: str(_at(package, "scripts", name)) for name in _entries(package, "scripts")}
    script = _with_its_parts("test", scripts)
    if not script or "no test specified" in script:
        return None
    if re.search(r"--watch(All)?(?!\S)|\b(playwright|cypress|karma|ng test)\b", script):
        raise Unsure("the `test` script of package.json needs a browser, or never ends")
    locked = {manager for name, manager in _NODE_LOCKS.items() if files.has(name)}
    named = str(_at(package, "packageManager") or "").partition("@")[0]
    manager, *others = [named] if named else sorted(locked) or ["npm"]
    if others or manager not in _NODE_LOCKS.values():
        raise Unsure("it is not clear which package manager installs package.json")
    if manager == "bun":
        return Recipe("bun run test", ("bun install",), {"oven-sh/setup-bun@v2": {}})
    # In CI, pnpm and today's Yarn keep to the lock file unasked.
    install = {
        "npm": ("npm ci" if "npm" in locked else "npm install --no-package-lock",),
        "pnpm": ("npm install --global pnpm", "pnpm install"),
        "yarn": ("corepack enable", "yarn install") if named else ("yarn install --frozen-lockfile",),
    }
    version = files.first(".nvmrc", ".node-version")
    inputs = {"node-version-file": version} if version else {"node-version": "lts/*"}
    return Recipe(f"{manager} test", install[manager], {"actions/setup-node@v6": inputs})


def _go(files: _Files) -> Recipe | None:
    if not (files.has("go.mod") and files.any_named("*_test.go")):
        return None
    return Recipe("go test ./...", ("go mod download",), {"actions/setup-go@v6": {"go-version-file": "go.mod"}})


def _rust(files: _Files) -> Recipe | None:
    if not files.has("Cargo.toml"):
        return None
    return Recipe("cargo test --workspace", ("cargo fetch --locked" if files.has("Cargo.lock") else "cargo fetch",))


def _java(files: _Files) -> Recipe | None:
    maven = files.first("pom.xml")
    gradle = files.first("build.gradle.kts", "build.gradle", "settings.gradle.kts", "settings.gradle")
    if not (maven or gradle) or not files.any_named("*Test.*", "*Tests.*", "Test*.java", "*Spec.*"):
        return None
    if maven and gradle:
        raise Unsure("the project has both Maven and Gradle")
    build = files.text(maven or gradle)
    if "android" in build:
        raise Unsure("an Android project needs its own set-up")
    if maven:
        test = "./mvnw --batch-mode test" if files.has("mvnw") else "mvn --batch-mode test"
    else:
        test = "./gradlew --no-daemon test" if files.has("gradlew") else "gradle --no-daemon test"
    version = _JAVA_VERSION.search(build)
    actions = {"actions/setup-java@v5": {"distribution": "temurin", "java-version": version[1]}} if version else {}
    return Recipe(f"{test} --offline", (f"{test} || true # only a run fetches all that the tests need",), actions)


def _ruby(files: _Files) -> Recipe | None:
    if not (files.has("Gemfile") and files.any_named("*_spec.rb", "*_test.rb", "test_*.rb")):
        return None
    if files.has("config/database.yml"):
        raise Unsure("the tests need a database")
    if files.has("spec") and "rspec" in files.text("Gemfile") + files.text("Gemfile.lock"):
        test = "bundle exec rspec"
    elif re.search(r"TestTask|task[ (]+:?test\b", files.text("Rakefile")):
        test = "bundle exec rake test"
    else:
        raise Unsure("the Ruby project has neither RSpec nor a `test` task")
    version = {} if files.has(".ruby-version") else {"ruby-version": "ruby"}
    return Recipe(test, ("bundle install",), {"ruby/setup-ruby@v1": version})


def _make(files: _Files) -> Recipe:
    makefile = files.text(files.first("GNUmakefile", "makefile", "Makefile"))
    rules = dict(re.findall(r"^([\w./-]+)[ \t]*:(?!:?=)(.*(?:\n\t.*)*)", makefile, re.MULTILINE))
    for target in ("test", "check"):
        if target in rules:
            if "docker" in _with_its_parts(target, rules):
                raise Unsure(f"`make {target}` needs Docker, which the sandbox does not have")
            return Recipe(f"make {target}")
    raise Unsure("no test command was found at the root of the repository")
