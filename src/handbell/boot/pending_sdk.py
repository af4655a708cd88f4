"""The run's side of `install_sdk.py`. Where the SDK was there from the start, nothing is pending."""

import importlib
import sys
from collections.abc import Mapping
from pathlib import Path

from handbell.boot.background import BackgroundProcess
from handbell.boot.gate import SDK
from handbell.domain.errors import Problem

VARIABLE = "HANDBELL_PENDING_SDK"  # the folder of the background install
REMEDY = "\nRemedy: "
BUNDLED_CLI = Path("_bundled", "claude.exe" if sys.platform == "win32" else "claude")


def pending_sdk(environment: Mapping[str, str]) -> Path | None:
    """Where the package is going to be."""
    return Path(sys.prefix).parent / SDK if environment.get(VARIABLE) else None


def wait_for_sdk(environment: Mapping[str, str]) -> None:
    if not (package := pending_sdk(environment)):
        return
    printed = BackgroundProcess(Path(environment[VARIABLE])).wait()
    if not package.exists():
        # The cause may name a private index, or a token in its address, so it stays out of the comment.
        _, found, remedy = printed.partition(REMEDY)
        if not found:
            raise Problem("The install of Claude Code was killed, probably for lack of memory.", "Run the job again.")
        raise Problem("handbell could not install Claude Code, and the job's log says why.", remedy.strip())
    importlib.invalidate_caches()


def stop_sdk_install(environment: Mapping[str, str]) -> str:
    """Returns what it printed: its retries, and its failure."""
    return BackgroundProcess(Path(environment[VARIABLE])).close() if pending_sdk(environment) else ""
