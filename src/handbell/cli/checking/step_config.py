"""A step's inputs and custom tools, read by the action's own parsers as far as their expressions can be known."""

import ast
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from handbell.claude.args import ClaudeArgs, interpret_flags, read_flags, split_words
from handbell.claude.project import Configs, load_servers
from handbell.claude.settings import load_settings, merge, read_file
from handbell.cli.diagnostics import Diagnostic, finding, from_warning
from handbell.cli.expressions import Context, substitute
from handbell.cli.workflows import Step
from handbell.domain.errors import Problem
from handbell.domain.inputs import Inputs
from handbell.policy.sandbox import parse_allowed_hosts
from handbell.runner.inputs import parse_inputs
from handbell.trusted.plugins import check_plugins

# An unknown expression is parsed as one plain word, and put back before anything is shown.
_UNKNOWN_WORD = re.compile(r"xUnknown(\d+)x")
_VALIDATED_FLAGS = ("--max-turns", "--json-schema", "--permission-mode", "--setting-sources", "--tools")
Function = ast.FunctionDef | ast.AsyncFunctionDef
_DECORATOR = re.compile(r"(\w+\.)?tool\b")


def has_unknown(text: str) -> bool:
    return bool(_UNKNOWN_WORD.search(text))


def is_unknown(text: str) -> bool:
    """Whether a text is nothing but unknown expressions, and so may even be empty."""
    return has_unknown(text) and not _UNKNOWN_WORD.sub("", text).strip()


def _known(entries: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(entry for entry in entries if not has_unknown(entry))


class _WrittenEarlier(Exception):
    """An earlier step may write this file, so what the repository has of it says nothing."""


class StepConfig:
    def __init__(self, step: Step, context: Context) -> None:
        self.step = step
        self.diagnostics: list[Diagnostic] = []
        self.rules_are_known = self.servers_are_known = True
        self._expressions: list[str] = []
        context = step.with_env(context)
        self.given = {name: substitute(value.text, context, self._unknown_word) for name, value in step.inputs.items()}
        self.inputs = self._inputs()
        self.directory = step.root / self._working_directory()
        self.prompt = self._prompt()
        self.args = self._args()
        self.settings = self._settings()
        self.servers = self._servers()
        self.servers_are_known &= not self.is_written_earlier(".mcp.json")
        with self.reporting("plugin_marketplaces"):
            check_plugins(Inputs(plugin_marketplaces=_known(self.inputs.plugin_marketplaces)))
        with self.reporting("plugins"):
            check_plugins(Inputs(plugins=_known(self.inputs.plugins)))
        with self.reporting("allowed_hosts"):
            parse_allowed_hosts(_known(self.inputs.allowed_hosts))

    def shown(self, text: str) -> str:
        return _UNKNOWN_WORD.sub(lambda found: self._expressions[int(found[1])], text)

    def unknown_in(self, name: str) -> list[str]:
        return [self.shown(found[0]) for found in _UNKNOWN_WORD.finditer(self.given.get(name, ""))]

    def is_written_earlier(self, path: str) -> bool:
        """Whether an earlier step names the file, or could have made one that lies outside the repository."""
        earlier = [step.text for step in self.step.earlier if not step.is_checkout]
        is_outside = path.startswith(("/", "~", "..")) and bool(earlier or not self.step.job)
        # A file that exists must be named with its path, since many files share a name such as settings.json.
        name = path.removeprefix("./") if (self.directory / path).exists() else PurePosixPath(path).name
        return is_outside or any(name in text for text in earlier)

    def warn(self, name: str, warning: str) -> None:
        if not has_unknown(warning):
            self.diagnostics.append(from_warning(name, warning))

    @contextmanager
    def reporting(self, name: str, text: str = "") -> Iterator[None]:
        """Turns a Problem into a diagnostic, unless an unknown expression in `text` could be its cause."""
        try:
            yield
        except _WrittenEarlier:
            pass
        except Problem as problem:
            # A file that is not in the repository may be on the runner.
            level = "warning" if isinstance(problem.__cause__, OSError) else "error"
            if not has_unknown(text):
                self.diagnostics.append(Diagnostic(self.shown(problem.cause), problem.remedy, level, about=name))

    def _unknown_word(self, expression: str) -> str:
        self._expressions.append(expression)
        return f"xUnknown{len(self._expressions) - 1}x"

    def _inputs(self) -> Inputs:
        readable = {}
        for name, text in self.given.items():
            with self.reporting(name, text):
                parse_inputs({name: text})
                readable[name] = text
        inputs = parse_inputs(readable)
        if self.step.is_base:
            return replace(inputs, prompt=inputs.prompt or inputs.prompt_file, track_progress=False)
        return inputs

    def _working_directory(self) -> PurePosixPath:
        """Where the agent starts, from the root of the repository."""
        directory = PurePosixPath(self.inputs.working_directory)
        for checkout in self.step.checkouts:
            if (path := checkout.input("path")) and directory.is_relative_to(path):
                return directory.relative_to(path)
        return PurePosixPath() if has_unknown(str(directory)) else directory

    def _prompt(self) -> str:
        if not (self.step.is_base and self.inputs.prompt_file):
            return self.inputs.prompt
        with self.reporting("prompt_file", self.inputs.prompt_file):
            return read_file(self.inputs.prompt_file, self._read, "`prompt_file`")
        return ""

    def _args(self) -> ClaudeArgs:
        with self.reporting("claude_args"):
            flags, warnings = read_flags(self.inputs.claude_args)
            known = [f for f in flags if f.name not in _VALIDATED_FLAGS or not has_unknown(" ".join(f.values))]
            args = interpret_flags(known, warnings)
            for warning in args.warnings:
                self.warn("claude_args", warning)
            values = " ".join(value for flag in flags for value in flag.values)
            words = " ".join(split_words(self.inputs.claude_args))
            has_stray_unknown = set(_UNKNOWN_WORD.findall(words)) > set(_UNKNOWN_WORD.findall(values))
            if has_stray_unknown or any(map(is_unknown, args.allowed)):
                self.rules_are_known = self.servers_are_known = False  # it could be any flag
            with self.reporting("claude_args", " ".join(path for _, path in args.prompt_files)):
                args.with_prompt_files(self._read)
            return args
        self.rules_are_known = self.servers_are_known = False
        return ClaudeArgs()

    def _settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = {}
        for name, source in (("settings", self.inputs.settings), *(("claude_args", s) for s in self.args.settings)):
            with self.reporting(name, source):
                settings = merge(settings, load_settings([source], self._read))
                continue
            self.rules_are_known = False
        return settings

    def _servers(self) -> Configs:
        servers: Configs = {}
        for source in self.args.mcp_configs:
            with self.reporting("claude_args", source):
                servers |= load_servers([source], self._read)
                continue
            self.servers_are_known = False
        return servers

    def _read(self, path: str) -> str:
        if self.is_written_earlier(path):
            raise _WrittenEarlier
        return (self.directory / path).read_text(encoding="utf-8-sig")


def custom_tool_names(config: StepConfig) -> tuple[str, ...]:
    """The enabled tools, as far as their source tells. What is broken is added to the diagnostics."""
    entries, faults = _entries(config), config.diagnostics
    before = len(faults)
    functions: dict[str, Path] = {}
    for file, function in _functions(config):
        entry = entries.get(function.name)
        if function.name in functions or (entry and entry.run):
            faults.append(finding("tool_defined_twice", name=function.name).at(file, function.lineno))
        elif not ast.get_docstring(function) and not (entry and (entry.description or not entry.enabled)):
            faults.append(finding("tool_without_docstring", name=function.name).at(file, function.lineno))
        functions[function.name] = file
    if len(faults) == before:  # else the function may be in a file that could not be read
        lacking = (name for name, entry in entries.items() if not (entry.run or name in functions or has_unknown(name)))
        faults += (finding("tool_without_code", name=name) for name in lacking)
    return tuple(name for name in functions | entries if name not in entries or entries[name].enabled)


def _entries(config: StepConfig) -> dict[str, Any]:
    """Those of the `tools` input, by name."""
    text = config.inputs.tools
    if not text or is_unknown(text):
        return {}
    from handbell.tools.custom.declared import parse_tools_input  # pydantic is slow to load

    try:
        return {entry.identifier: entry for entry in parse_tools_input(text)}
    except Problem as problem:
        # Where no text belongs, the word that replaces an unknown value is not the user's mistake.
        if not any(map(has_unknown, re.findall(r"\b(?:timeout|enabled|params): *\S+", text))):
            value = config.step.inputs["tools"]
            _report(config, problem, config.step.file, value.line + (_line(problem) if value.is_block else 0))
        return {}


def _functions(config: StepConfig) -> Iterator[tuple[Path, Function]]:
    folder = (config.directory if (config.directory / ".handbell").is_dir() else config.step.root) / ".handbell"
    for file in sorted(filter(Path.is_file, folder.glob("tools/*.py"))):
        from handbell.tools.custom.python_files import tool_files

        source = file.read_bytes()
        try:
            for node in ast.parse(source).body if tool_files({f"tools/{file.name}": source}) else ():
                if isinstance(node, Function) and any(_DECORATOR.match(ast.unparse(d)) for d in node.decorator_list):
                    yield file, node
        except Problem as problem:
            _report(config, problem, file, _line(problem) or 1)


def _report(config: StepConfig, problem: Problem, file: Path, line: int) -> None:
    config.diagnostics.append(Diagnostic(config.shown(problem.cause), problem.remedy, "error").at(file, line))


def _line(problem: Problem) -> int:
    found = re.search(r"line (\d+)", problem.cause)
    return int(found[1]) if found else 0
