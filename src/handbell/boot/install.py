"""The second step, when the gate found no environment: builds one from the hashed locks, in the runner's tool cache.

The first comment does not need the Agent SDK, so the step ends while `install_sdk.py` is still at work.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from handbell.boot.background import BackgroundProcess
from handbell.boot.bootstrap import Uv, download_uv, locked
from handbell.boot.fingerprint import fingerprint
from handbell.boot.gate import PYTHON_IN_VENV, SDK, VENV, environment_folder, write_outputs
from handbell.domain.errors import Problem

OLDEST_PYTHON = (3, 11)
_SOURCE = Path(__file__).parents[2]
ABANDONED_AFTER_SECONDS = 24 * 60 * 60
DISK_REMEDY = "The runner's tool cache must be writable and have 1 GB free."
UNFINISHED = "unfinished-"


def main() -> int:
    for cancel in (signal.SIGINT, signal.SIGTERM):
        signal.signal(cancel, signal.default_int_handler)
    folder = Path(environment_folder())
    started = time.monotonic()
    try:
        pending = install(folder)
    except Problem as problem:
        return _fail(str(problem))
    except OSError as error:
        return _fail(f"{error}. {DISK_REMEDY}")
    except KeyboardInterrupt:
        return _fail("The step was cancelled.")
    print(f"Installed into {folder} in {time.monotonic() - started:.1f} s. Claude Code follows in the background.")
    write_outputs(
        python=str(folder / VENV / PYTHON_IN_VENV),
        pending_sdk=str(pending.folder),
        venv_fingerprint=fingerprint(str(folder / VENV)),
    )
    return 0


def install(folder: Path) -> BackgroundProcess:
    cache = folder.parent
    (folder / SDK).parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned(cache)
    with tempfile.TemporaryDirectory(prefix=UNFINISHED, dir=cache, ignore_cleanup_errors=True) as name:
        scratch = Path(name)
        with _compile_own_source():
            uv = download_uv(scratch, _variables(cache, scratch))
        pending = _start_sdk_install(folder, uv)
        try:
            _build_venv(uv, folder / VENV)
        except BaseException:
            pending.close()
            raise
    return pending


def _build_venv(uv: Uv, destination: Path) -> None:
    venv = uv.commands.scratch / VENV
    _make_venv(uv, venv)
    uv.install(venv / PYTHON_IN_VENV, "--only-binary", ":all:", *locked("action.txt"))
    _complete(venv, uv)
    _remove_if_broken(destination, uv.commands.scratch)
    publish(venv, destination)


def _compile_own_source() -> "subprocess.Popen[bytes]":
    """On the core that pip leaves idle. Of the libraries the run imports a small part, and compiles that itself."""
    command = [sys.executable, "-I", "-m", "compileall", "-x", r"^handbell.(cli|rehearsal)\b", "handbell"]
    return subprocess.Popen(command, cwd=_SOURCE, stdout=subprocess.DEVNULL)


def _variables(cache: Path, scratch: Path) -> dict[str, str]:
    tool_cache = cache.parent
    pythons = sorted(tool_cache.glob(f"Python/3.*/{os.environ.get('RUNNER_ARCH', '').lower()}/bin"))
    return {
        **os.environ,
        "PATH": os.pathsep.join([os.environ.get("PATH", ""), *map(str, pythons)]),
        # uv links files from its cache. To remove that later would change their status, which `seal.py` refuses.
        "UV_NO_CACHE": "true",
        # Each connection asks for the name again. Some resolvers drop part of a burst, and a retry takes 5 s.
        "UV_CONCURRENT_DOWNLOADS": "12",
        **_temporary_files_in(scratch),
        "UV_PYTHON_INSTALL_DIR": str(cache / "python"),
        "UV_INDEX_STRATEGY": "unsafe-best-match",  # as pip does; the hashes make it safe
    }


def _temporary_files_in(scratch: Path) -> dict[str, str]:
    """On the tool cache's disk, so that files are linked and not copied."""
    return dict.fromkeys(("TMPDIR", "TMP"), str(scratch))


def _make_venv(uv: Uv, venv: Path) -> None:
    has_wheels = sys.version_info >= OLDEST_PYTHON and sys.implementation.name == "cpython"
    try:
        uv.venv(venv, sys.executable if has_wheels else "cpython>=3.11")
    except Problem as problem:
        raise Problem(
            f"No Python 3.11 or later is on PATH or in the tool cache, and none could be downloaded. {problem.cause}",
            "Add `actions/setup-python` before this step.",
        ) from None


def _complete(venv: Path, uv: Uv) -> None:
    """Adds uv, which is unpacked already and which custom tools need, and the path to the SDK."""
    packages = next(venv.rglob("site-packages"))
    (uv.commands.scratch / "uv").rename(packages / "uv")
    uv.binary.rename((venv / PYTHON_IN_VENV).with_name(uv.binary.name))
    (packages / "sdk.pth").write_text(os.path.relpath((venv.parent / SDK).parent, packages))


def _remove_if_broken(venv: Path, scratch: Path) -> None:
    if venv.exists() and not (venv / PYTHON_IN_VENV).exists():  # the interpreter that it was made from is gone
        with suppress(FileNotFoundError):
            venv.rename(scratch / "broken")


def _start_sdk_install(folder: Path, uv: Uv) -> BackgroundProcess:
    pending = BackgroundProcess(Path(tempfile.mkdtemp(prefix=UNFINISHED, dir=folder.parent)))
    launch: list[str | Path] = [sys.executable, "-I", "-X", "utf8", _SOURCE / "launch.py"]
    environment = {**uv.commands.environment, **_temporary_files_in(pending.folder)}
    binary = shutil.copy(uv.binary, pending.folder)  # the original moves into the venv meanwhile
    pending.start([*launch, "install_sdk", folder, binary, *uv.index_options], environment)
    return pending


def _fail(message: str) -> int:
    line = " ".join(message.split()).replace("%", "%25")
    print(f"::error::handbell could not install its dependencies. {line}")
    return 1


def publish(built: Path, destination: Path) -> None:
    """Jobs may share the tool cache, so a part is built aside and renamed into place. Of two at once the first wins."""
    try:
        built.rename(destination)
    except OSError:
        if not destination.exists():
            raise


def remove_abandoned(cache: Path) -> None:
    """A killed install cannot clean up after itself."""
    for folder in cache.glob(f"{UNFINISHED}*"):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > ABANDONED_AFTER_SECONDS:
                shutil.rmtree(folder)
