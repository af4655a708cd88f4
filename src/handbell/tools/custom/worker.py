"""The child's side of a Python tool: reads one request from standard input, and writes one reply.

It is run as `python -c`, and the parts of handbell that it needs come as text in the request, so that it runs none of
handbell's files as they may be by then.
"""

import ctypes
import importlib.util
import inspect
import json
import os
import site
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

_PR_SET_DUMPABLE = 4


def main() -> None:
    if sys.platform == "linux":  # before anything private is read: closes /proc to other processes of this user
        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
    request = json.load(sys.stdin.buffer)
    with os.fdopen(os.dup(1), "w", encoding="utf-8") as reply:
        os.dup2(2, 1)  # what the tool prints is not part of the reply
        json.dump(answer(request), reply)


def answer(request: dict[str, Any]) -> dict[str, Any]:
    root = Path(os.environ["HANDBELL_DIR"])
    try:
        if request["packages"]:
            sys.path.insert(0, request["packages"])
            site.addsitedir(request["packages"])
        for name, source in request["modules"].items():
            install_module(name, source)
        os.environ.update(request["env"])
        tools = load_tools(root / request["file"])
        if "call" in request:
            return {"result": call(tools[request["call"]], request["arguments"])}
        return {"tools": [describe(function) for function in tools.values()]}
    except BaseException as error:  # a tool's `sys.exit` too
        return {"error": explain(error, root)}


def install_module(name: str, source: str) -> None:
    module = sys.modules[name] = ModuleType(name)
    module.__path__ = []
    exec(compile(source, name, "exec"), vars(module))


def load_tools(file: Path) -> dict[str, Callable[..., Any]]:
    from handbell.tools.custom.decorator import MARK

    # Last, so that a tool file called email.py or jira.py does not hide the library of that name.
    sys.path.append(str(file.parent))
    spec = importlib.util.spec_from_file_location(f"handbell_tools_{file.stem}", file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    marked = [value for value in vars(module).values() if inspect.getattr_static(value, MARK, False)]
    return {function.__name__: function for function in marked if function.__module__ == spec.name}


def describe(function: Callable[..., Any]) -> dict[str, Any]:
    from handbell.tools.custom.function import Interface

    found = {"name": function.__name__, "line": inspect.getsourcelines(function)[1]}
    try:
        interface = Interface(function)
    except Exception as error:
        reason = str(error).partition("\n")[0].partition(". ")[0]  # pydantic goes on with advice about its own models
        return found | {"fault": f"{type(error).__name__}: {reason}"}
    return found | {"description": interface.description, "schema": interface.schema}


def call(function: Callable[..., Any], arguments: dict[str, Any]) -> str:
    from handbell.tools.custom.function import Interface, format_result

    result = function(**Interface(function).validate(arguments))
    if inspect.iscoroutine(result):
        import asyncio

        result = asyncio.run(result)
    return format_result(result)


def explain(error: BaseException, root: Path) -> str:
    """The exception, and the innermost line of the user's own code that led to it."""
    message = f"{type(error).__name__}: {error}".removeprefix("ToolError: ")
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename).is_relative_to(root)]
    if not own:
        return message
    return f".handbell/{Path(own[-1].filename).relative_to(root).as_posix()}, line {own[-1].lineno}: {message}"


if __name__ == "__main__":
    main()
