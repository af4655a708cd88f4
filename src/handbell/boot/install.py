"""The second step, when the gate found no environment: builds one from the hashed locks, in the runner's tool cache.

It is built aside and renamed into place, so no job ever sees half of one, and of two jobs at once the first wins.
No bytecode is compiled here: a run compiles the part that it imports, while its first requests are in flight.
"""

import os
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from handbell.boot.bootstrap import Uv, locked
from handbell.boot.gate import PYTHON_IN_VENV, REQUIREMENTS, environment_folder, given, write_outputs
from handbell.domain.errors import Problem

OLDEST_PYTHON = (3, 11)
ABANDONED_AFTER_SECONDS = 24 * 60 * 60
_UNFINISHED = "unfinished-"


def main() -> int:
    folder = Path(environment_folder())
    started = time.monotonic()
    try:
        install(folder, needs_cli=not given("path_to_claude_code_executable"))
    except Problem as problem:
        return _fail(str(problem))
    except OSError as error:
        return _fail(f"{error}. The runner's tool cache must be writable and have 1 GB free.")
    print(f"Installed into {folder} in {time.monotonic() - started:.1f} s.")
    write_outputs(python=str(folder / PYTHON_IN_VENV))
    return 0


def install(folder: Path, *, needs_cli: bool) -> None:
    cache = folder.parent
    cache.mkdir(parents=True, exist_ok=True)
    _remove_abandoned(cache)
    with tempfile.TemporaryDirectory(prefix=_UNFINISHED, dir=cache, ignore_cleanup_errors=True) as name:
        scratch = Path(name)
        venv = scratch / "venv"
        uv = Uv(scratch, _variables(cache, scratch))
        _make_venv(uv, venv)
        uv.install(venv, uv.wheel)
        # Where the SDK has no wheel it is built, without the CLI. What builds it is locked too.
        builders = ["--require-build-hashes", "--build-constraints", str(Path(REQUIREMENTS, "build.txt"))]
        uv.install(venv, *locked("action.txt"), *builders)
        if needs_cli:
            _confirm_cli(uv, venv)
        _publish(venv, folder)


def _variables(cache: Path, scratch: Path) -> dict[str, str]:
    tool_cache = cache.parent
    pythons = sorted(tool_cache.glob(f"Python/3.*/{os.environ.get('RUNNER_ARCH', '').lower()}/bin"))
    return {
        **os.environ,
        "PATH": os.pathsep.join([os.environ.get("PATH", ""), *map(str, pythons)]),
        "UV_CACHE_DIR": str(scratch / "cache"),  # on the same disk, so that files are linked and not copied
        "UV_PYTHON_INSTALL_DIR": str(cache / "python"),
        "UV_INDEX_STRATEGY": "unsafe-first-match",  # as pip does; the hashes make it safe
    }


def _make_venv(uv: Uv, venv: Path) -> None:
    try:
        uv.venv(venv, sys.executable if sys.version_info >= OLDEST_PYTHON else ">=3.11")
    except Problem as problem:
        raise Problem(
            f"No Python 3.11 or later is on PATH or in the tool cache, and none could be downloaded. {problem.cause}",
            "Add `actions/setup-python` before this step.",
        ) from None


def _confirm_cli(uv: Uv, venv: Path) -> None:
    remedy = "Install Claude Code in an earlier step and set `path_to_claude_code_executable`."
    name = "claude.exe" if sys.platform == "win32" else "claude"
    cli = next(venv.rglob(f"claude_agent_sdk/_bundled/{name}"), None)
    if not cli:
        raise Problem("The Agent SDK has no Claude Code for this platform (such as musl or Windows on Arm).", remedy)
    try:
        print(uv.run([cli, "--version"]).strip())
    except Problem as problem:
        raise Problem(f"The pinned Claude Code does not run on this runner. {problem.cause}", remedy) from None


def _publish(venv: Path, folder: Path) -> None:
    python = folder / PYTHON_IN_VENV
    if folder.exists() and not python.exists():  # the interpreter that it was made from is gone
        with suppress(FileNotFoundError):
            folder.rename(venv.with_name("stale"))
    try:
        venv.rename(folder)
    except OSError:
        if not python.exists():
            raise


def _remove_abandoned(cache: Path) -> None:
    """A killed install cannot clean up after itself."""
    for folder in cache.glob(f"{_UNFINISHED}*"):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > ABANDONED_AFTER_SECONDS:
                shutil.rmtree(folder)


def _fail(message: str) -> int:
    line = " ".join(message.split()).replace("%", "%25")
    print(f"::error::handbell could not install its dependencies. {line}")
    return 1
