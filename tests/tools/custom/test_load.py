import json
import os
import sys
import zipfile
from textwrap import dedent

import pytest

from handbell.domain.errors import Problem
from handbell.domain.tool import ToolError
from handbell.runner.processes import Processes
from handbell.tools.custom.declared import parse_tools_input
from handbell.tools.custom.launcher import Launcher
from handbell.tools.custom.load import load_tools

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture
def load(tmp_path):
    """Loads tools from a `tools` input and from files of `.handbell/tools/`, given by their stems."""

    async def load(entries=(), env=None, **sources):
        files = {f"tools/{stem}.py": dedent(source).encode() for stem, source in sources.items()}
        essentials = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
        processes = Processes({**essentials, "HOME": str(tmp_path), **(env or {})})
        launcher = Launcher(files | {"note.txt": b"trusted"}, processes, tmp_path, tmp_path)
        tools = await load_tools(parse_tools_input(json.dumps(list(entries))), launcher)
        return {tool.name: tool for tool in tools(processes)}

    return load


@pytest.fixture
def command(load):
    async def command(run, **keys):
        return (await load([{"identifier": "it", "description": "Does it.", "run": run, **keys}]))["it"].call

    return command


def defining(body, signature="it()"):
    return f'import os, sys, handbell\n@handbell.tool\ndef {signature}:\n    """Does it."""\n    {body}\n'


async def test_arguments_reach_a_command_as_data(command):
    params = {"properties": {"file-name": {"type": "string"}, "sizes": {"default": [1]}}}
    call = await command('printf "%s|%s|" "$INPUT_FILE_NAME" "$INPUT_SIZES"; cat', params=params)
    text = "$(echo ran) 'é\"\n`x`"
    variable, default, stdin = (await call({"file-name": text})).split("|")
    assert (variable, default) == (text, "[1]")
    assert json.loads(stdin) == {"file-name": text, "sizes": [1]}


@pytest.mark.parametrize("arguments", [{}, {"name": 3}, {"name": "a\0b"}, {"name": "x" * 200_000}])
async def test_a_command_does_not_run_with_invalid_arguments(command, tmp_path, arguments):
    call = await command("touch ran", params={"properties": {"name": {"type": "string"}}, "required": ["name"]})
    with pytest.raises(ToolError, match=r"Invalid arguments.*name"):
        await call(arguments)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("run", "timeout", "expected"),
    [
        ("echo out; echo err >&2; exit 3", 60, "exit code 3.\nout\nerr"),
        ("false | cat; echo went on", 60, "exit code 1"),
        ("sleep 60", 0.1, "timed out after 0.1 s"),
        ("yes", 60, "too large"),
        ("printf %070000d 1", 60, "too large"),
    ],
)
async def test_a_failing_command_is_an_error_result(command, run, timeout, expected):
    with pytest.raises(ToolError, match=expected):
        await (await command(run, timeout=timeout))({})


async def test_each_call_gets_a_fresh_copy_of_the_trusted_files(command, tmp_path):
    call = await command('cat "$HANDBELL_DIR/note.txt"; echo changed > "$HANDBELL_DIR/note.txt"')
    assert [await call({}), await call({})] == ["trusted", "trusted"]
    assert not list(tmp_path.iterdir())


@linux
async def test_a_commands_variables_and_script_are_not_in_its_proc_entry(command):
    call = await command('echo "${#KEY}"; cat /proc/$$/environ /proc/$$/cmdline # hunter3', env={"KEY": "hunter2"})
    output = await call({})
    assert output.startswith("7\n") and "HANDBELL_DIR" in output and "hunter" not in output


@linux
async def test_a_python_tool_closes_its_proc_entry(load):
    body = "return [__import__('ctypes').CDLL(None).prctl(3), os.environ['KEY']]"
    tools = await load([{"identifier": "it", "env": {"KEY": "hunter2"}}], one=defining(body))
    assert await tools["it"].call({}) == '[0,"hunter2"]'


async def test_python_tools_use_helpers_and_their_own_settings(load, tmp_path):
    (tmp_path / "json.py").write_text("raise SystemExit('a module of the workspace was imported')")
    email = '''
        from __future__ import annotations
        import asyncio, dataclasses, os
        from handbell import tool
        from helper import double

        SENDER = os.environ["SENDER"]

        @dataclasses.dataclass
        class Sent:
            copies: int
            sender: str

        @tool
        async def send(copies: int) -> Sent:
            """Sends."""
            print("noise")
            return Sent(await asyncio.sleep(0, double(copies)), SENDER)

        @tool
        def hidden():
            pass
    '''
    entries = [{"identifier": "send", "env": {"SENDER": "é"}}, {"identifier": "hidden", "enabled": False}]
    tools = await load(entries, email=email, helper="def double(n): return 2 * n", test_email="import handbell, absent")
    assert list(tools) == ["send"]
    assert (tools["send"].description, tools["send"].schema["required"]) == ("Sends.", ["copies"])
    assert json.loads(await tools["send"].call({"copies": 2})) == {"copies": 4, "sender": "é"}
    with pytest.raises(ToolError, match=r"^Invalid arguments. `copies`: Field required"):
        await tools["send"].call({})


async def test_a_failing_python_tool_is_an_error_result(load):
    call = (await load(one=defining("return eval(code)", "it(code: str)")))["it"].call
    for code, expected in {
        "open('absent.txt')": r"^.handbell/tools/one.py, line 5: FileNotFoundError.*absent.txt",
        "sys.exit(4)": "SystemExit: 4",
        "os._exit(0)": "ended without an answer",
        "'x' * 70_000": "too large",
    }.items():
        with pytest.raises(ToolError, match=expected):
            await call({"code": code})


@pytest.mark.parametrize(
    ("sources", "expected"),
    [
        ({"one": "\ndef broken(:"}, "one.py, line 2: SyntaxError"),
        ({"one": "import handbell\nimport absent"}, "one.py, line 2: ModuleNotFoundError"),
        ({"one": "@tool\ndef it(): pass"}, "one.py, line 1: NameError"),
        ({"one": "from handbell import tool\n@tool\ndef it(): pass"}, "one.py, line 2: `it` has no docstring"),
        ({"one": defining("pass", "it(x: type(sys))")}, "one.py, line 2: `it` cannot be a tool"),
        ({"one": defining("pass"), "two": defining("pass")}, "two.py, line 2: `it` is also defined in .*one.py"),
    ],
)
async def test_a_broken_definition_names_file_and_line(load, sources, expected):
    with pytest.raises(Problem, match=expected):
        await load(**sources)


async def test_settings_for_an_unknown_tool_are_refused(load):
    with pytest.raises(Problem, match="`typo` without `run`"):
        await load([{"identifier": "typo", "enabled": False}])


async def test_nothing_is_started_when_there_are_no_python_tools(load, monkeypatch):
    monkeypatch.delattr(Processes, "start")
    assert list(await load([{"identifier": "it", "description": "Does it.", "run": "true"}], helper="x = 1")) == ["it"]


async def test_inline_dependencies_are_installed_by_uv(load, tmp_path):
    with zipfile.ZipFile(tmp_path / "chime-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("chime.py", "SOUND = 'ding'")
        wheel.writestr("chime-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: chime\nVersion: 1.0\n")
        wheel.writestr("chime-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("chime-1.0.dist-info/RECORD", "")
    env = {"UV_OFFLINE": "1", "UV_FIND_LINKS": str(tmp_path), "PIP_CONFIG_FILE": os.devnull}
    source = '# /// script\n# dependencies = ["chime==1.0"]\n# ///\nimport chime\n' + defining("return chime.SOUND")
    assert await (await load(env=env, one=source))["it"].call({}) == "ding"
    with pytest.raises(Problem, match=r"dependencies of .handbell/tools/two.py could not be installed.*chime"):
        await load(env=env, two=source.replace("1.0", "2.0"))
