"""Tells whether a folder of code is as it was before the agent ran. `recover` checks this file itself by its hash."""

import hashlib
import os


def fingerprint(folder: str) -> str:
    """Covers each file's name, inode and time of last change, which unlike its time of modification cannot be set.

    Bytecode is left out, since every run writes some. Whoever relies on this must not read it.
    """
    digest, pending = hashlib.sha256(), [folder]
    for current in pending:
        with os.scandir(current) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                if not entry.is_dir(follow_symlinks=False):
                    status = entry.stat(follow_symlinks=False)
                    digest.update(os.fsencode(f"{entry.path[len(folder) :]} {status.st_ino} {status.st_ctime_ns}\0"))
                elif entry.name != "__pycache__":
                    pending.append(entry.path)
    return digest.hexdigest()
