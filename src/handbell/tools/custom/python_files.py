"""Custom tools that are Python functions in `.handbell/tools/*.py`. Their code runs only in the worker."""

import ast
import json
import re
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from handbell.domain.errors import Problem
from handbell.domain.tool import Tool, ToolError
from handbell.tools.custom.declared import IDENTIFIER, Entry
from handbell.tools.custom.launcher import EXCERPT, Launcher, within_limit

LOAD_SECONDS, INSTALL_SECONDS = 60, 300
_PACKAGE = Path(__file__).parents[2]
_TEST_FILE = re.compile(r"tools/(test_.*|.*_test|conftest)\.py")
_DEFINES_TOOLS = re.compile(rb"^\s*@(\w+\.)?tool\b|\b(from|import) +handbell\b", re.MULTILINE)
_HAS_DEPENDENCIES = re.compile(rb"^(\xef\xbb\xbf)?# /// script\s*$", re.MULTILINE)
_TRY_IT = "Fix it, and try it with `handbell tools`."

# Read on import, which is before the agent starts.
_WORKER = (_PACKAGE / "tools/custom/worker.py").read_text(encoding="utf-8")
_MODULES = {
    "handbell": (_PACKAGE / "__init__.py").read_text(encoding="utf-8"),
    "handbell.domain.tool": (_PACKAGE / "domain/tool.py").read_text(encoding="utf-8"),
    "handbell.tools.custom.function": (_PACKAGE / "tools/custom/function.py").read_text(encoding="utf-8"),
}


@dataclass(frozen=True)
class PythonTool:
    name: str
    place: str
    description: str
    schema: Mapping[str, Any]
    source: Mapping[str, str]  # its file, and the folder of that file's packages

    def configured(self, entry: Entry, launcher: Launcher) -> Tool:
        async def call(arguments: dict[str, Any]) -> str:
            request = {**self.source, "env": entry.env, "call": self.name, "arguments": arguments}
            return within_limit((await _ask(launcher, request, entry.timeout))["result"])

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
    text, tools = launcher.files[path], []
    source = {"file": path, "packages": await _install(path, launcher) if _HAS_DEPENDENCIES.search(text) else ""}
    # A file may read its tools' variables as it is imported.
    env = dict(pair for entry in entries if f"def {entry.identifier}(".encode() in text for pair in entry.env.items())
    try:
        reply = await _ask(launcher, {**source, "env": env}, LOAD_SECONDS)
    except ToolError as error:
        raise Problem(f"The tools of .handbell/{path} cannot be loaded. {str(error).rstrip('.')}.", _TRY_IT) from None
    for name, found in reply["tools"].items():
        place = f".handbell/{path}, line {found['line']}"
        if "fault" in found:
            remedy = "Give each parameter a name, and a type hint that JSON can express."
            raise Problem(f"{place}: `{name}` cannot be a tool. {found['fault']}.", remedy)
        if not IDENTIFIER.match(name):
            raise Problem(f"{place}: `{name}` cannot be a tool's name.", "Use up to 51 ASCII letters, digits and `_`.")
        tools.append(PythonTool(name, place, found["description"], found["schema"], source))
    return tools


async def _ask(launcher: Launcher, request: Mapping[str, Any], timeout: float) -> Any:
    argv = [sys.executable, "-I", "-X", "utf8", "-c", _WORKER]
    output = await launcher.run(argv, json.dumps({**request, "modules": _MODULES}).encode(), timeout)
    try:
        reply = json.loads(output)
    except ValueError:
        raise ToolError("The tool's process ended without an answer.") from None
    if "error" in reply:
        raise ToolError(reply["error"][:EXCERPT])
    return reply


async def _install(path: str, launcher: Launcher) -> str:
    """Has uv put a file's inline dependencies (PEP 723) into a folder of its own, and returns that."""
    from uv import find_uv_bin

    from handbell.boot.bootstrap import INDEX_REMEDY, for_uv

    run, job_env = partial(launcher.processes.run, timeout=INSTALL_SECONDS), launcher.processes.env
    target = str(launcher.folder / "tool-packages" / Path(path).stem)
    failed = f"The dependencies of .handbell/{path} could not be installed"
    try:  # handbell's own environment has no pip, so the machine's is asked for its settings
        python = shutil.which("python" if sys.platform == "win32" else "python3", path=job_env.get("PATH"))
        pip = await run([python, "-I", "-m", "pip", "config", "list"], cwd=launcher.folder) if python else None
        options, env = for_uv(pip.stdout.decode(errors="replace") if pip else "", job_env)
        with launcher.export() as export:
            argv = [find_uv_bin(), "pip", "install", "--quiet", "--python", sys.executable, "--compile-bytecode"]
            done = await run([*argv, *options, "--target", target, "--requirements", path], cwd=export, env=env)
    except TimeoutError:
        raise Problem(f"{failed} within {INSTALL_SECONDS} s.", INDEX_REMEDY) from None
    if done.code:
        reason = " ".join(done.stderr.decode(errors="replace").split())[-EXCERPT:].removesuffix(".")
        raise Problem(f"{failed}: {reason}.", f"Check its `# /// script` block. {INDEX_REMEDY}")
    return target
