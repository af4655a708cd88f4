"""Finds the script that installs a project's dependencies and runs its tests, from the files at its root."""

import json
import re
import subprocess
import sys
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

_NOT_SOURCE = re.compile(r"(^|/)(\.[^/]*|node_modules|vendor|target|build|dist|venv|env)/")
_PLAIN = re.compile(r"\w[\w./-]*", re.ASCII)  # a name that means the same in YAML and in a shell
_PYTEST = re.compile(r"(?<![\w.-])pytest\b", re.IGNORECASE)
_PYTHON_TESTS = r"(.*/)?(test_[^/]*|[^/]*_test|tests)\.py"
_FOR_TESTS = re.compile(r"test|dev", re.IGNORECASE)
# `tox -e py` passes if it has nothing to run, so the default environment must have a test command, behind no factor.
_TOX_TESTS = re.compile(
    r"^\[(testenv|.*env_run_base)\](\n(?!\[).*)*?\ncommands *=(.*\n[ \t])*?(?![ \t]*([\w!,{}-]+:|#)).*(test|nose)", re.M
)
_VENV = ('python3 -m venv "$RUNNER_TEMP/venv"', 'source "$RUNNER_TEMP/venv/bin/activate"')
_NODE_LOCKS = {
    "npm": "package-lock.json|npm-shrinkwrap.json",
    "pnpm": "pnpm-lock.yaml",
    "yarn": "yarn.lock",
    "bun": "bun.lockb?",
}
_JAVA_VERSION = r"(?:compiler\.source>|release>|java\.version>|LanguageVersion\.of\(|jvmToolchain\(|VERSION_)(\d\d)\b"


class Unsure(Exception):
    """The project's files do not say how to run its tests. The text says why."""


@dataclass(frozen=True)
class Recipe:
    script: list[str]
    actions: dict[str, dict[str, str]] = field(default_factory=dict)  # that choose a language's version, with inputs
    unlisted: list[str] = field(default_factory=list)  # modules that the tests import and the script may not install


class _Files:
    """The files that git does not ignore, since no others will be on the runner. Patterns are regular expressions."""

    def __init__(self, root: Path) -> None:
        listed = subprocess.run(["git", "ls-files", "-zco", "--exclude-standard"], cwd=root, capture_output=True)
        names = listed.stdout.decode(errors="replace").split("\0")
        self._files = {name: root / name for name in sorted(names) if not _NOT_SOURCE.search(name)}

    def find(self, pattern: str) -> list[str]:
        return [name for name, file in self._files.items() if re.fullmatch(pattern, name) and file.is_file()]

    def text(self, pattern: str) -> str:
        return "\n".join(self._files[name].read_text("utf-8-sig", "replace") for name in self.find(pattern))

    def parsed(self, name: str, parse: Callable[[str], Any]) -> Any:
        try:
            return parse(self.text(name)) if self.find(name) else {}
        except ValueError as error:
            raise Unsure(f"{name} cannot be read ({error})") from error


def find_recipe(root: Path) -> Recipe:
    """One for all of the project's languages, since a `verify` that leaves one out would claim too much."""
    files = _Files(root)
    recipes = [recipe for find in (_python, _node, _go, _rust, _java, _ruby) if (recipe := find(files))]
    actions = {action: inputs for recipe in recipes for action, inputs in recipe.actions.items()}
    script = [line for recipe in recipes for line in recipe.script]
    return Recipe(script, actions, recipes[0].unlisted) if recipes else _make(files)


def _table(document: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


def _with_its_parts(name: str, scripts: dict[str, Any]) -> str:
    """The text of a script or a Makefile's rule, with that of each one that it leads to by name."""
    names = [name] if name in scripts else []
    for one in names:
        names += set(re.findall(r"[\w:./-]+", str(scripts[one]))).intersection(scripts).difference(names)
    return "\n".join(str(scripts[one]) for one in names)


def _python(files: _Files) -> Recipe | None:
    requirements = files.find(r"(?a)(\w[\w.-]*)?requirements[\w./-]*\.txt")
    is_project = requirements or files.find("pyproject.toml|setup.py|Pipfile|tox.ini")
    if not (files.find(_PYTHON_TESTS) and (is_project or "unittest" in files.text(_PYTHON_TESTS))):
        return None
    pyproject = files.parsed("pyproject.toml", tomllib.loads)
    project, poetry, uv = (_table(pyproject, *path.split()) for path in ("project", "tool poetry", "tool uv"))
    has_version = "requires-python" in project or "python" in _table(poetry, "dependencies")
    version = files.find(".python-version") or (["pyproject.toml"] if has_version else [])
    actions = {"actions/setup-python@v6": {"python-version-file": version[0]}} if version else {}
    setup = files.text("setup.py|setup.cfg")
    if not version and (required := re.search(r"""python_requires\s*=\s*["']?([^"'\n]*<[^"'\n]*)""", setup)):
        bounds = re.findall(r"[<>]=?[\d.]+", required[1].replace(" ", ""))
        actions = {"actions/setup-python@v6": {"python-version": " ".join(bounds)}}
    extras = dict(re.findall(r"""["'](\w+)["']\s*:\s*\[([^\]]*)""", setup.partition("extras_require")[2]))
    group = _name_with_pytest(_table(pyproject, "dependency-groups") | _table(poetry, "group"))
    extra = "" if group else _name_with_pytest(_table(project, "optional-dependencies") or extras)
    usual = [table.get(key) for table in (project, poetry, uv) for key in ("dependencies", "dev-dependencies")]
    has_pytest = bool(group or extra or _PYTEST.search(str(usual)))
    if has_pytest and (uv or files.find("uv.lock")):
        option = f" --group {group}" if group else f" --extra {extra}" if extra else ""
        return Recipe([f"pipx run uv run{' --locked' if files.find('uv.lock') else ''}{option} pytest"], actions)
    if has_pytest and (poetry or files.find("poetry.lock")):
        option = f" --with {group}" if group else f" --extras {extra}" if extra else ""
        return Recipe([f"pipx run poetry install{option}", "pipx run poetry run pytest"], actions)
    if _TOX_TESTS.search(files.text("tox.ini|tox.toml|pyproject.toml")):
        return Recipe([*_VENV, "pip install tox", "tox -e py"], actions)
    listed = _name_with_pytest({name: files.text(name) for name in requirements})
    for_tests = [listed] if listed else filter(_FOR_TESTS.search, requirements)
    installs = [f"-r {name}" for name in dict.fromkeys([*files.find("requirements.txt"), *for_tests])]
    if project or poetry or files.find("setup.py"):
        installs.append(f"-e '.[{extra}]'" if extra else "-e .")
    if group:
        installs += ["--upgrade pip", f"--group {group}"]
    test = "python -m pytest" if has_pytest or listed else _unittest(files)
    return Recipe([*_VENV, *(f"pip install {words}" for words in installs), test], actions, _unlisted(files))


def _unlisted(files: _Files) -> list[str]:
    imported = set(re.findall(r"(?m)^(?:import|from) (\w+)(?:[\w.]* import\b|[\w.]*$)", files.text(_PYTHON_TESTS)))
    own = {Path(part).stem for name in files.find(r".*\.py") for part in name.split("/")}
    listed = files.text(r"pyproject.toml|setup.py|setup.cfg|.*requirements.*\.txt").lower().replace("-", "_")
    return sorted(name for name in imported - own - sys.stdlib_module_names if name.lower() not in listed)


def _name_with_pytest(lists: dict[str, Any]) -> str:
    """Lists for type checks or docs may have pytest too, without the rest that the tests need."""
    names = (name for name in lists if _PLAIN.fullmatch(name) and _PYTEST.search(str(lists[name])))
    return min(names, key=lambda name: ("test" not in name.lower(), "dev" not in name.lower()), default="")


def _unittest(files: _Files) -> str:
    """Only if unittest will find every test. It passes over functions, `*_test.py` and folders that are no packages."""
    text, tests = files.text(_PYTHON_TESTS), [Path(name) for name in files.find(_PYTHON_TESTS)]
    needs_more = re.search(r"^((async )?def test|(import|from) (pytest|django))", text, re.MULTILINE)
    if "unittest" in text and not needs_more and all(test.name.startswith("test") for test in tests):
        packages = {Path(name).parent for name in files.find(".*/__init__.py")}
        starts = {next(folder for folder in test.parents if folder not in packages).as_posix() for test in tests}
        if len(starts) == 1 and re.fullmatch(r"[\w./]+", start := starts.pop(), re.ASCII):
            return f"python -m unittest discover -s {start}"
    raise Unsure("pytest is not among the Python project's dependencies, and unittest would not find all of its tests")


def _node(files: _Files) -> Recipe | None:
    package = _table(files.parsed("package.json", json.loads))
    script = _with_its_parts("test", _table(package, "scripts"))
    if not script or "no test specified" in script:
        return None
    if re.search(r"--watch(All)?(?!\S)|\b(playwright|cypress|karma|ng test)\b", script):
        raise Unsure("the `test` script of package.json needs a browser, or never ends")
    locked = [manager for manager, lock in _NODE_LOCKS.items() if files.find(lock)]
    named, _, version = str(package.get("packageManager") or "").partition("@")
    manager, *others = [named] if named else locked or ["npm"]
    if others or manager not in _NODE_LOCKS:
        raise Unsure("it is not clear which package manager installs package.json")
    node = files.find(".nvmrc|.node-version")
    actions = {"actions/setup-node@v6": {"node-version-file": node[0]}} if node else {}
    if manager == "npm":
        return Recipe(["npm ci" if "npm" in locked else "npm install", "npm test"], actions)
    pinned = re.match(r"\d+\.\d+\.\d+", version)
    name = "@yarnpkg/cli-dist" if manager == "yarn" and pinned and not version.startswith("1.") else manager
    tool = f"npx --yes {name}@{pinned[0]}" if pinned else f"npx --yes {name}"
    return Recipe([f"{tool} install{' --frozen-lockfile' if manager in locked else ''}", f"{tool} run test"], actions)


def _go(files: _Files) -> Recipe | None:
    if not (files.find("go.mod") and files.find(".*_test.go")):
        return None
    return Recipe(["go test ./..."], {"actions/setup-go@v6": {"go-version-file": "go.mod"}})


def _rust(files: _Files) -> Recipe | None:
    return Recipe(["cargo test --workspace"]) if files.find("Cargo.toml") else None


def _java(files: _Files) -> Recipe | None:
    maven, gradle = files.text("pom.xml"), files.text(r"(build|settings)\.gradle(\.kts)?")
    if not ((maven or gradle) and files.find(r".*(Tests?|Spec)\.\w+|.*/Test\w*\.java")):
        return None
    if (maven and gradle) or "android" in maven + gradle:
        raise Unsure("the project has both Maven and Gradle, or is for Android")
    tool, wrapper, option = ("mvn", "mvnw", "--batch-mode") if maven else ("gradle", "gradlew", "--no-daemon")
    version = re.search(_JAVA_VERSION, maven or gradle)
    actions = {"actions/setup-java@v5": {"distribution": "temurin", "java-version": version[1]}} if version else {}
    return Recipe([f"{f'./{wrapper}' if files.find(wrapper) else tool} {option} test"], actions)


def _ruby(files: _Files) -> Recipe | None:
    if not (files.find("Gemfile") and files.find(r".*_(spec|test)\.rb|(.*/)?test_[^/]*\.rb")):
        return None
    has_rspec = files.find("spec/.*") and "rspec" in files.text("Gemfile|Gemfile.lock")
    has_task = re.search(r"TestTask|task[ (]+:?test\b", files.text("Rakefile"))
    if files.find("config/database.yml") or not (has_rspec or has_task):
        raise Unsure("the Ruby project needs a database, or has neither RSpec nor a `test` task")
    actions = {"ruby/setup-ruby@v1": {} if files.find(".ruby-version") else {"ruby-version": "ruby"}}
    return Recipe(["bundle install", f"bundle exec {'rspec' if has_rspec else 'rake test'}"], actions)


def _make(files: _Files) -> Recipe:
    rules = dict(re.findall(r"(?m)^([\w./-]+)[ \t]*:(?!:?=)(.*(?:\n\t.*)*)", files.text("(GNUm|m|M)akefile")))
    for target in ("test", "check"):
        if "docker" in _with_its_parts(target, rules):
            raise Unsure(f"`make {target}` needs Docker, which the sandbox does not have")
        if target in rules:
            return Recipe([f"make {target}"])
    raise Unsure("no test command was found among the files at the root of the git repository")
