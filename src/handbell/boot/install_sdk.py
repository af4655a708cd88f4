"""Installs the Agent SDK, which holds Claude Code and is most of the download.

The install step starts this process in the background. The run waits for it in `pending_sdk.py`.
"""

import os
import sys
from pathlib import Path

from handbell.boot.bootstrap import Commands, Uv, locked
from handbell.boot.gate import REQUIREMENTS, SDK, given
from handbell.boot.install import DISK_REMEDY, publish
from handbell.boot.pending_sdk import BUNDLED_CLI, REMEDY
from handbell.domain.errors import Problem


def main() -> int:
    folder, binary, *index_options = sys.argv[2:]
    try:
        _install(Uv(Commands(Path(binary).parent, os.environ), Path(binary), index_options), Path(folder, SDK))
    except Problem as problem:
        print(f"{problem.cause}{REMEDY}{problem.remedy}")
        return 1
    except OSError as error:
        print(f"{error}.{REMEDY}{DISK_REMEDY}")
        return 1
    return 0


def _install(uv: Uv, destination: Path) -> None:
    package = uv.commands.scratch / SDK
    # Where the SDK has no wheel it is built, without the CLI. What builds it is locked too.
    builders = ["--require-build-hashes", "--build-constraints", str(Path(REQUIREMENTS, "build.txt"))]
    uv.install(Path(sys.executable), "--target", package.parent, *locked("sdk.txt"), *builders)
    if not given("path_to_claude_code_executable"):
        _confirm_cli(uv.commands, package / BUNDLED_CLI)
    for part in (*package.parent.glob("*.dist-info"), package):  # the package comes last, as the gate looks for it
        publish(part, destination.with_name(part.name))


def _confirm_cli(commands: Commands, cli: Path) -> None:
    remedy = "Install Claude Code in an earlier step and set `path_to_claude_code_executable`."
    if not cli.exists():
        raise Problem("The Agent SDK has no Claude Code for this platform (such as musl or Windows on Arm).", remedy)
    try:
        commands.run(cli, "--version")
    except Problem as problem:
        raise Problem(f"The pinned Claude Code does not run on this runner. {problem.cause}", remedy) from None
