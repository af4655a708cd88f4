"""Runs the demo and draws what it printed as .github/demo.svg: `make picture`."""

import io
import os
import re
import subprocess
import sys
from pathlib import Path

from rich.console import Console
from rich.text import Text

COLUMNS = 104
PICTURE = Path(__file__).parents[1] / ".github/demo.svg"

if __name__ == "__main__":
    printed = subprocess.run(
        [Path(sys.executable).with_name("handbell"), "try", "--demo"],
        env=os.environ | {"COLUMNS": str(COLUMNS), "FORCE_COLOR": "1", "TTY_INTERACTIVE": "0", "TERM": "xterm"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        check=True,
    ).stdout
    console = Console(record=True, width=COLUMNS, file=io.StringIO())
    console.print(Text.from_ansi(printed.strip()))
    picture = console.export_svg(title="make demo (scripted model)")
    # GitHub shows an image without fetching its fonts.
    PICTURE.write_text(re.sub(r"\s*@font-face \{.*?\}", "", picture, flags=re.DOTALL), encoding="utf-8")
