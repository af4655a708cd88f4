"""Custom tools that are Python functions in `.handbell/tools/*.py`. Their code runs only in the worker."""

import ast
import json
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from handbell.domain.errors import Problem
from handbell.domain.tool import Tool, ToolError
from handbell.tools.custom.declared import IDENTIFIER, Entry
from handbell.tools.custom.dependencies import install_dependencies
from handbell.tools.custom.launcher import EXCERPT, Launcher, within_limit

LOAD_SECONDS = 60
_PACKAGE = Path(__file__).parents[2]
_TEST_FILE = re.compile(r"tools/(test_.*|.*_test|conftest)\.py")
_DEFINES_TOOLS = re.compile(rb"^\s*@(\w+\.)?tool\b|\b(from|import) +handbell\b", re.MULTILINE)
_TRY_IT = "Fix it, and try it with `handbell tools`."

# Read on import, which is before the agent starts.
_WORKER = (_PACKAGE / "tools/custom/worker.py").read_text(encoding="utf-8")
_MODULES = {
    name: (_PACKAGE / path).read_text(encoding="utf-8")
    for name, path in {
        "handbell": "__init__.py",
        "handbell.domain": "domain/__init__.py",
        "handbell.tools": "tools/__init__.py",
        "handbell.tools.custom": "tools/custom/__init__.py",
        "handbell.tools.custom.decorator": "tools/custom/decorator.py",
        "handbell.domain.tool": "domain/tool.py",
        "handbell.tools.custom.function": "tools/custom/function.py",
    }.items()
}


@dataclass(frozen=True)
class _ToolFile:
    path: str
    packages: str  # the folder of its inline dependencies, if it has any
    launcher: Launcher

    async def ask(self, timeout: float, **request: object) -> dict[str, Any]:
        request |= {"file": self.path, "packages": self.packages, "modules": _MODULES}
        argv = [sys.executable, "-I", "-X", "utf8", "-c", _WORKER]
        output = await self.launcher.run(argv, json.dumps(request).encode(), timeout)
        try:
            reply: dict[str, Any] = json.loads(output)
        except ValueError:
            raise ToolError("The tool's process ended without an answer.") from None
        if "error" in reply:
            raise ToolError(reply["error"][:EXCERPT])
        return reply


@dataclass(frozen=True)
class PythonTool:
    name: str
    place: str
    description: str
    schema: Mapping[str, Any]
    file: _ToolFile = field(repr=False)

    def configured(self, entry: Entry, launcher: Launcher) -> Tool:
        file = replace(self.file, launcher=launcher)

        async def call(arguments: dict[str, Any]) -> str:
            reply = await file.ask(entry.timeout, env=entry.env, call=self.name, arguments=arguments)
            return within_limit(reply["result"])

        description = entry.description.strip() or self.description
        if not description:
            raise Problem(f"{self.place}: `{self.name}` has no docstring.", "Tell the agent there what it is for.")
        return Tool(self.name, description, self.schema, call)


def tool_files(files: Mapping[str, bytes]) -> list[str]:
    """The files that define tools, as against their helpers and tests. Runs nothing; refuses invalid syntax."""
    paths = sorted(path for path in files if re.fullmatch(r"tools/[^/]+\.py", path) and not _TEST_FILE.fullmatch(path))
    for path in paths:
        try:
            ast.parse(files[path], path)
        except (SyntaxError, ValueError) as error:
            line, message = getattr(error, "lineno", None) or 1, error.args[0]
            raise Problem(f".handbell/{path}, line {line}: SyntaxError: {message}.", _TRY_IT) from None
    return [path for path in paths if _DEFINES_TOOLS.search(files[path])]


async def read_tools(path: str, entries: list[Entry], launcher: Launcher) -> list[PythonTool]:
    file = _ToolFile(path, await install_dependencies(path, launcher), launcher)
    # A file may read its tools' variables as it is imported.
    own = [entry for entry in entries if f"def {entry.identifier}(".encode() in launcher.files[path]]
    try:
        reply = await file.ask(LOAD_SECONDS, env={name: value for entry in own for name, value in entry.env.items()})
    except ToolError as error:
        raise Problem(f"The tools of .handbell/{path} cannot be loaded. {str(error).rstrip('.')}.", _TRY_IT) from None
    return [_checked(found, file) for found in reply["tools"]]


def _checked(found: Mapping[str, Any], file: _ToolFile) -> PythonTool:
    name, place = found["name"], f".handbell/{file.path}, line {found['line']}"
    if "fault" in found:
        remedy = "Give each parameter a name, and a type hint that JSON can express."
        raise Problem(f"{place}: `{name}` cannot be a tool. {found['fault']}.", remedy)
    if not IDENTIFIER.match(name):
        raise Problem(f"{place}: `{name}` cannot be a tool's name.", "Use at most 51 ASCII letters, digits and `_`.")
    return PythonTool(name, place, found["description"], found["schema"], file)
