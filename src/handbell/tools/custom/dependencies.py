"""A tool file's inline dependencies (PEP 723), which uv installs into a folder of that file's own."""

import re
import shutil
import sys
from pathlib import PurePosixPath

from handbell.domain.errors import Problem
from handbell.tools.custom.launcher import EXCERPT, Launcher

INSTALL_SECONDS = 300
_METADATA = re.compile(rb"^(\xef\xbb\xbf)?# /// script\s*$", re.MULTILINE)


async def install_dependencies(path: str, launcher: Launcher) -> str:
    """Returns the folder, or nothing if the file declares no dependencies."""
    if not _METADATA.search(launcher.files[path]):
        return ""
    from uv import find_uv_bin

    from handbell.boot.bootstrap import for_uv
    from handbell.boot.commands import INDEX_REMEDY

    processes = launcher.processes
    target = launcher.folder / "tool-packages" / PurePosixPath(path).stem
    failed = f"The dependencies of .handbell/{path} could not be installed"
    try:
        options, env = for_uv(await _pip_config(launcher), processes.env)
        with launcher.export() as export:
            argv = [find_uv_bin(), "pip", "install", "--quiet", "--python", sys.executable, "--compile-bytecode"]
            argv += [*options, "--target", str(target), "--requirements", path]
            done = await processes.run(argv, cwd=export, env=env, timeout=INSTALL_SECONDS)
    except TimeoutError:
        raise Problem(f"{failed} within {INSTALL_SECONDS} s.", INDEX_REMEDY) from None
    if done.code:
        reason = " ".join(done.stderr.decode(errors="replace").split())[-EXCERPT:].removesuffix(".")
        raise Problem(f"{failed}: {reason}.", f"Check its `# /// script` block. {INDEX_REMEDY}")
    return str(target)


async def _pip_config(launcher: Launcher) -> str:
    """handbell's own environment has no pip, so the machine's is asked. Without one there are no settings."""
    path = launcher.processes.env.get("PATH")
    python = shutil.which("python" if sys.platform == "win32" else "python3", path=path)
    if not python:
        return ""
    argv = [python, "-I", "-m", "pip", "config", "list"]
    done = await launcher.processes.run(argv, cwd=launcher.folder, timeout=INSTALL_SECONDS)
    return done.stdout.decode(errors="replace")
