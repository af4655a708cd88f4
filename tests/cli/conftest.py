from pathlib import Path

import pytest


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """An empty repository as the current folder. Returns a function that writes a file into it."""

    def write(path, content):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(content.encode() if isinstance(content, str) else content)
        return Path(path)

    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    return write
