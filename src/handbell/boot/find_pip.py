"""Finds a pip that runs on this Python, and installs nothing on the machine.

pip is what knows the machine's index settings, and the default index where there are none.
"""

import sys
from importlib.util import find_spec
from pathlib import Path

from handbell.boot.commands import Commands
from handbell.boot.gate import PYTHON_IN_VENV
from handbell.domain.errors import Problem


def find_pip(commands: Commands) -> list[str | Path]:
    if find_spec("pip"):
        return [sys.executable, "-I", "-m", "pip"]
    if find_spec("ensurepip"):
        commands.run(sys.executable, "-I", "-m", "venv", "with-pip")
        return [commands.scratch / "with-pip" / PYTHON_IN_VENV, "-I", "-m", "pip"]
    try:
        return [sys.executable, "-I", _wheel_from_apt(commands) / "pip"]
    except Problem as problem:
        raise Problem(
            f"{sys.executable} has neither pip nor ensurepip, and apt could not fetch pip. {problem.cause}",
            "Install your system's package of pip, such as `python3-pip`, in the image or in an earlier step.",
        ) from None


def _wheel_from_apt(commands: Commands) -> Path:
    """For images such as node, ruby and golang. With its own package lists apt needs no root, and checks signatures."""
    state = commands.scratch / "apt"
    (state / "partial").mkdir(parents=True)
    apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={state}", "-o", f"Dir::Cache={state}"]
    try:
        commands.run(*apt, "update")
    except Problem as problem:  # one broken repository fails the command, though pip may come from another
        print(problem.cause)
    commands.run(*apt, "download", "python3-pip-whl")
    commands.run("dpkg-deb", "--extract", *commands.scratch.glob("python3-pip-whl_*.deb"), state)
    return next(state.rglob("pip-*.whl"))
