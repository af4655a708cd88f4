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
            module = sys.modules[name] = ModuleType(name)
            exec(compile(source, name, "exec"), vars(module))
        os.environ.update(request["env"])
        return use_file(root / request["file"], request)
    except BaseException as error:  # a tool's `sys.exit` too
        return {"error": explain(error, root)}


def use_file(file: Path, request: dict[str, Any]) -> dict[str, Any]:
    """Calls the tool that the request names, or else describes them all."""
    from handbell.tools.custom.function import MARK, Interface, format_result

    # Last, so that a tool file called email.py or jira.py does not hide the library of that name.
    sys.path.append(str(file.parent))
    spec = importlib.util.spec_from_file_location(f"handbell_tools_{file.stem}", file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    marked = [value for value in vars(module).values() if inspect.getattr_static(value, MARK, False)]
    tools = {function.__name__: function for function in marked if function.__module__ == spec.name}
    if function := tools.get(request.get("call")):
        result = function(**Interface(function).validate(request["arguments"]))
        if inspect.iscoroutine(result):
            import asyncio

            result = asyncio.run(result)
        return {"result": format_result(result)}
    described: dict[str, Any] = {}
    for name, function in tools.items():
        described[name] = {"line": inspect.getsourcelines(function)[1]}
        try:
            interface = Interface(function)
            described[name] |= {"description": interface.description, "schema": interface.schema}
        except Exception as error:  # pydantic goes on with advice about its own models
            described[name]["fault"] = f"{type(error).__name__}: " + str(error).partition("\n")[0].partition(". ")[0]
    return {"tools": described}


def explain(error: BaseException, root: Path) -> str:
    """The exception, and the innermost line of the user's own code that led to it."""
    message = f"{type(error).__name__}: {error}".removeprefix("ToolError: ")
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename).is_relative_to(root)]
    if not own:
        return message
    return f".handbell/{Path(own[-1].filename).relative_to(root).as_posix()}, line {own[-1].lineno}: {message}"


if __name__ == "__main__":
    main()
