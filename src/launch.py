"""Starts one of the action's processes: `python -I launch.py gate|install|install_sdk|run`.

Isolated mode keeps the checkout, which may be a stranger's, off the import path. It drops this folder too.
"""

import os.path
import sys

OLDEST_PYTHON = (3, 10)
MODULES = {
    "gate": "handbell.boot.gate",
    "install": "handbell.boot.install",
    "install_sdk": "handbell.boot.install_sdk",
    "run": "handbell.start",
}

if __name__ == "__main__":
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(f"Python {sys.version.split()[0]} is too old for handbell itself, which looks for another.")
    sys.path.insert(0, os.path.dirname(os.path.realpath(__file__)))
    sys.exit(__import__(MODULES[sys.argv[1]], fromlist=["main"]).main())
