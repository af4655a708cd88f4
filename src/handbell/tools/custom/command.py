"""A custom tool that is a shell command: an entry of the `tools` input with `run`."""

import json
import re
import shlex
import shutil
from typing import Any

from jsonschema import Draft202012Validator
from referencing import Registry
from referencing.exceptions import Unresolvable

from handbell.domain.errors import Problem
from handbell.domain.tool import Tool, ToolError
from handbell.tools.custom.declared import Entry
from handbell.tools.custom.launcher import EXCERPT, Launcher, within_limit

ARGUMENT_LIMIT = 120_000  # bytes; Linux starts no program that has a variable of more than 128 KiB

# Takes the variables and the command from standard input, each up to a NUL, and leaves the arguments' JSON there.
_READ_AND_RUN = 'IFS= read -rd "" _variables; IFS= read -rd "" _command; eval "$_variables"; eval "$_command"'


def command_tool(entry: Entry, launcher: Launcher) -> Tool:
    bash = shutil.which("bash", path=launcher.processes.env.get("PATH"))
    if not bash:
        raise Problem(f"The tool `{entry.identifier}` needs bash, which is not on PATH.", "Install it.")
    argv = [bash, "--noprofile", "--norc", "-e", "-o", "pipefail", "-c", _READ_AND_RUN, entry.identifier]
    schema = entry.schema_of_params
    validator = Draft202012Validator(schema, registry=Registry())  # an empty registry: no `$ref` is downloaded
    defaults = {
        name: shape["default"]
        for name, shape in schema["properties"].items()
        if isinstance(shape, dict) and "default" in shape
    }

    async def call(arguments: dict[str, Any]) -> str:
        _validate(validator, arguments)
        arguments = defaults | arguments
        variables = dict(_variable(name, value) for name, value in arguments.items()) | entry.env
        exports = "\n".join(f"export {name}={shlex.quote(value)}" for name, value in variables.items())
        stdin = f"{exports}\0{entry.run}\0{json.dumps(arguments, ensure_ascii=False)}\n"
        output = await launcher.run(argv, stdin.encode(errors="replace"), entry.timeout)
        return within_limit(output.rstrip("\r\n")) or "Done."

    return Tool(entry.identifier, entry.description.strip(), schema, call)


def _validate(validator: Draft202012Validator, arguments: dict[str, Any]) -> None:
    try:
        faults = [f"`{error.json_path}`: {error.message[-EXCERPT:]}." for error in validator.iter_errors(arguments)]
    except Unresolvable as error:
        raise ToolError(
            f"The tool cannot be used: its `params` refer to {error.ref}, which they do not hold."
        ) from None
    if faults:
        raise ToolError(f"Invalid arguments. {' '.join(faults)}")


def _variable(name: str, value: object) -> tuple[str, str]:
    value = "" if value is None else value
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if "\0" in text or len(text.encode(errors="replace")) > ARGUMENT_LIMIT:
        raise ToolError(f"Invalid arguments. `{name}` must be under {ARGUMENT_LIMIT:,} bytes and hold no NUL.")
    return f"INPUT_{re.sub('[^A-Z0-9]', '_', name.upper())}", text
