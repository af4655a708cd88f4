"""Makes `.venv` from the hashed development lock, the way the action makes its own environment."""

import os
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
OLDEST_PYTHON = (3, 11)


def set_up(venv: Path) -> None:
    from handbell.boot.bootstrap import download_uv, locked
    from handbell.boot.gate import PYTHON_IN_VENV
    from handbell.domain.errors import Problem

    print("Installing the locked dependencies into .venv ...", flush=True)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            uv = download_uv(Path(scratch), {**os.environ, "UV_INDEX_STRATEGY": "unsafe-best-match"})
            if not venv.exists():
                uv.venv(venv, sys.executable)
            uv.install(venv / PYTHON_IN_VENV, *locked("dev.txt"))
            uv.install(venv / PYTHON_IN_VENV, "--no-build-isolation", "--editable", ROOT)
    except Problem as problem:
        sys.exit(str(problem))


if __name__ == "__main__":
    if sys.version_info < OLDEST_PYTHON:
        sys.exit("handbell needs Python 3.11 or later. Name one, as in `make test PYTHON=python3.12`.")
    sys.path.insert(0, str(ROOT / "src"))
    set_up(ROOT / ".venv")
