import os
import sys
from pathlib import Path

import pytest

from handbell.boot.paths import read_plain


@pytest.mark.skipif(sys.platform == "win32", reason="needs links and named pipes")
@pytest.mark.parametrize("kind", ["link", "pipe"])
def test_what_takes_a_files_place_after_the_check_is_not_read(tmp_path, monkeypatch, kind):
    file, other, lstat = tmp_path / "file", tmp_path / "other", Path.lstat
    file.write_text("plain")
    (tmp_path / "secret").write_text("secret")
    other.symlink_to("secret") if kind == "link" else os.mkfifo(other)
    assert read_plain(file, 4) == b"plai"

    def check_then_swap(path):
        status = lstat(path)
        other.replace(file)
        return status

    with monkeypatch.context() as patch:
        patch.setattr(Path, "lstat", check_then_swap)
        assert read_plain(file, 100) == b""
