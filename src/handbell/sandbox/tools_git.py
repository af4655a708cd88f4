"""Custom tools run outside the sandbox. Their git, in a checkout whose settings a shell can change, must not."""

import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from handbell.sandbox.helper.protocol import NAMESPACES
from handbell.sandbox.namespaces import Namespaces
from handbell.text.templating import render

_FIRST_FREE_DESCRIPTOR = 3


def path_for_tools(namespaces: Namespaces, folder: Path, persistent: Sequence[Path], env: Mapping[str, str]) -> str:
    """A PATH whose `git` enters the sandbox, with the agent's `env`, when it runs in one of the persistent folders."""
    path = env.get("PATH", os.defpath)
    if not (git := shutil.which("git", path=path)):
        return path
    descriptors = dict(enumerate(NAMESPACES, _FIRST_FREE_DESCRIPTOR))
    command, variables = namespaces.enter_command(list(descriptors), env)
    script = render(
        "sandbox/git.sh",
        git=shlex.quote(git),
        persistent=[shlex.quote(str(each.resolve())) for each in persistent],
        enter=shlex.join(["/usr/bin/env", "-i", *map("=".join, variables.items()), *command]),
        redirections=" ".join(f"{number}</proc/{namespaces.pid}/ns/{name}" for number, name in descriptors.items()),
    )
    folder.mkdir()
    (folder / "git").write_text(script, encoding="utf-8", errors="surrogateescape")
    (folder / "git").chmod(0o700)
    return f"{folder}{os.pathsep}{path}"
