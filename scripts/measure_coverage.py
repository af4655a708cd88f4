"""Runs the tests with branch coverage, subprocesses included. Arguments go to pytest.

A whole run has none of this process's variables and starts Python with `-I`, so coverage's own way into subprocesses
does not reach it. A `.pth` file in `.venv` does, for as long as the tests run. What is started with `-S` (the sandbox's
helper, and the second half of `recover`) and what is killed goes unmeasured.
"""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import coverage

ROOT = Path(__file__).resolve().parent.parent
DATA = ROOT / "build" / "coverage"
SETTINGS = {"config_file": str(ROOT / "pyproject.toml"), "data_file": str(DATA / "data")}
START = Path(sysconfig.get_path("purelib"), "measure_coverage.pth")


def measure(arguments: list[str]) -> int:
    shutil.rmtree(DATA, ignore_errors=True)
    DATA.mkdir(parents=True)
    DATA.chmod(0o1777)  # under root, one test's child becomes another user
    settings = SETTINGS | {"source_dirs": [str(ROOT / "src" / "handbell")], "auto_data": True}
    # `site` may read a .pth file twice.
    START.write_text(f"import coverage; coverage.Coverage.current() or coverage.Coverage(**{settings!a}).start()\n")
    try:
        return subprocess.run([sys.executable, "-m", "pytest", *arguments], cwd=ROOT, check=False).returncode
    finally:
        START.unlink()


def report() -> None:
    measured = coverage.Coverage(**SETTINGS)
    measured.combine()
    measured.save()
    measured.report(include="*.py", show_missing=True, skip_covered=True)  # the data also names a folder


if __name__ == "__main__":
    code = measure(sys.argv[1:])
    report()
    sys.exit(code)
