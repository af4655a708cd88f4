import os
import shutil
import sys
from pathlib import Path

import pytest

from handbell.boot.paths import read_plain
from handbell.domain.job import COMMAND_FILES
from handbell.runner.log import COMMAND_FILE_VARIABLES, CommandFiles

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs links, pipes and modes")


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / COMMAND_FILES
    folder.mkdir()
    for name in (*COMMAND_FILE_VARIABLES, "outer_env"):
        (folder / name).touch()
    (folder / "earlier_env").write_text("A=1\n")
    return folder


@pytest.fixture
def files(folder):
    return CommandFiles({name: str(folder / name) for name in COMMAND_FILE_VARIABLES})


def test_a_value_cannot_end_its_own_output(files, folder):
    files.write({"result": "a\nEOF\nb=c \ud800"}, "")
    first = (folder / "GITHUB_OUTPUT").read_text()
    end = first.splitlines()[-1]
    assert first == f"result<<{end}\na\nEOF\nb=c ?\n{end}\n"
    files.write({"result": end}, "")
    assert (folder / "GITHUB_OUTPUT").read_text().splitlines()[-1] != end


@posix
def test_what_was_no_plain_file_from_the_start_is_left_alone(folder, tmp_path):
    os.mkfifo(device := tmp_path / "device")
    CommandFiles({"GITHUB_STEP_SUMMARY": str(device), "GITHUB_OUTPUT": str(folder / "GITHUB_OUTPUT")}).write(
        {"a": "b"}, "Hi"
    )
    assert device.is_fifo() and "\nb\n" in (folder / "GITHUB_OUTPUT").read_text()


def test_what_the_agent_wrote_is_dropped_from_the_calling_steps_files_too(files, folder):
    for name in (*COMMAND_FILE_VARIABLES, "outer_env"):
        (folder / name).write_text("PLANTED=1\n")
    files.write({}, "Summary \udc00")
    left = {path.name: text for path in folder.iterdir() if (text := path.read_text())}
    assert left == {"GITHUB_STEP_SUMMARY": "Summary ?", "earlier_env": "A=1\n"}


@posix
@pytest.mark.parametrize(
    "plant",
    [
        Path.symlink_to,
        Path.hardlink_to,
        lambda path, _: (path / "inner").mkdir(parents=True),
        lambda path, _: os.mkfifo(path),
        lambda path, _: (path.touch(0o400), path.parent.chmod(0o500)),
        lambda path, _: shutil.rmtree(path.parent),
        lambda path, bait: (shutil.rmtree(path.parent), path.parent.symlink_to(bait.parent)),
    ],
)
def test_whatever_took_a_files_place_is_replaced(files, folder, tmp_path, plant):
    path, bait = folder / "GITHUB_STEP_SUMMARY", tmp_path / "GITHUB_STEP_SUMMARY"
    bait.touch()
    path.unlink()
    plant(path, bait)
    files.write({}, "Summary")
    assert (path.read_text(), bait.read_text()) == ("Summary", "")


def test_a_long_summary_is_cut_between_characters_with_a_note(files, folder):
    files.write({}, "€" * 500_000)
    content = (folder / "GITHUB_STEP_SUMMARY").read_bytes()
    assert len(content) < 1 << 20
    assert "€\n\n*The summary is cut" in content.decode()


@posix
def test_only_a_regular_file_is_read(tmp_path):
    (tmp_path / "file").write_text("content")
    (tmp_path / "link").symlink_to("file")
    os.mkfifo(tmp_path / "pipe")
    assert [read_plain(tmp_path / name, 4) for name in ("file", "link", "pipe", "absent")] == [b"cont", b"", b"", b""]
