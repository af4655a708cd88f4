"""Checks that every package that the action installs has a locked wheel for each supported platform and Python."""

import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

from uv import find_uv_bin

REQUIREMENTS = Path(__file__).resolve().parent.parent / "requirements"
LOCKS = ("action.txt", "sdk.txt", "uv.txt")
PYTHONS = ("3.11", "3.12", "3.13", "3.14", "3.15")
PLATFORMS = (
    "x86_64-manylinux_2_28",
    "aarch64-manylinux_2_28",
    "x86_64-apple-darwin",
    "aarch64-apple-darwin",
    "x86_64-pc-windows-msvc",
)
# The SDK has no wheel for these. It is built without Claude Code, and the workflow brings its own.
PLATFORMS_WITHOUT_CLI = ("x86_64-unknown-linux-musl", "aarch64-unknown-linux-musl", "aarch64-pc-windows-msvc")
UNSUPPORTED = {("aarch64-pc-windows-msvc", "3.11")}  # PyYAML has no wheel for it


def missing_wheel(locks: list[Path], platform: str, python: str) -> str:
    """uv's error message, if there is one."""
    command = [find_uv_bin(), "pip", "install", "--no-config", "--system-certs", "--quiet", "--dry-run", "--no-deps"]
    command += ["--only-binary", ":all:", "--require-hashes", "--python", sys.executable]
    command += ["--python-platform", platform, "--python-version", python]
    command += [f"--requirements={lock}" for lock in locks]
    with tempfile.TemporaryDirectory() as empty:
        done = subprocess.run([*command, "--target", empty], capture_output=True, text=True)
    return " ".join(done.stderr.split()) if done.returncode else ""


def main() -> int:
    failed = False
    for platform, python in sorted(set(product(PLATFORMS + PLATFORMS_WITHOUT_CLI, PYTHONS)) - UNSUPPORTED):
        locks = [REQUIREMENTS / name for name in LOCKS if platform in PLATFORMS or name != "sdk.txt"]
        if error := missing_wheel(locks, platform, python):
            print(f"{platform}, Python {python}: {error}")
            failed = True
    if failed:
        print("Give that platform an older version in pyproject.toml, and run `make lock` again.")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
