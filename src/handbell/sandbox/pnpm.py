"""Keeps pnpm to its usual store.

In the sandbox pnpm cannot link from the store into the workspace. Left to choose, it would therefore start a new store
in the workspace, and delete the `node_modules` that came from the old one.
"""

import re
from collections.abc import Mapping
from pathlib import Path

from handbell.boot.paths import read_plain

_MAX_BYTES = 1 << 24
_STORE = re.compile(r"""^ *"?storeDir"?: *["']?(/[^"'\n]*)/v\d+["',]*$""", re.MULTILINE)  # in YAML or in JSON


def pnpm_settings(directory: Path, env: Mapping[str, str]) -> dict[Path, str]:
    """The user's settings, for pnpm 10 and for later ones. A variable would make npm warn of an unknown setting."""
    home = Path(env.get("HOME", "/"))
    records = [directory / "node_modules/.modules.yaml", *directory.glob("*/node_modules/.modules.yaml")]
    used = _STORE.search("\n".join(read_plain(file, _MAX_BYTES).decode(errors="replace") for file in records))
    usual = Path(env.get("PNPM_HOME") or Path(env.get("XDG_DATA_HOME") or home / ".local/share", "pnpm"), "store")
    folder, store = Path(env.get("XDG_CONFIG_HOME") or home / ".config", "pnpm"), used[1] if used else usual
    return {folder / "rc": f"store-dir={store}\n", folder / "config.yaml": f"storeDir: '{store}'\n"}
