"""What the agent changes in git's settings does not outlast the run. After a kill, `recover` uses the same record."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from handbell.boot.git_settings import record_settings, restore_config, restore_settings
from handbell.boot.paths import lies_in
from handbell.domain.job import Job
from handbell.runner.log import Log
from handbell.secrets.credential_files import common_dir, read_text
from handbell.secrets.git_config import upstreams


@contextmanager
def keep_git_settings(job: Job, git_dir: Path | None, sandbox_folders: Sequence[Path], log: Log) -> Iterator[None]:
    """End the agent's processes before leaving this. In `git_dir`, new branches keep their upstreams.

    `sandbox_folders` are those that outlast the sandbox. Without a sandbox, only the checkout's `config` is put back.
    """
    config = common_dir(git_dir) / "config" if git_dir else None
    record_settings(job.folder, [job.workspace, *sandbox_folders, *([config.parent] if config else [])])
    original = read_text(config) if config else ""
    try:
        yield
    finally:
        added = upstreams(original, read_text(config)) if config else ""
        try:
            if sandbox_folders:
                restore_settings(job.folder)
            elif config:
                restore_config(job.folder, config.parent)
            # Only to the file that has just been put back: a link of the agent's could lead anywhere.
            if config and added and lies_in(config, config.parent) and read_text(config) == original:
                with config.open("a", encoding="utf-8", errors="surrogateescape") as file:
                    file.write(f"\n{added}")
        except OSError as error:
            log.warning(f"git's settings could not be put back, so later steps should not run git there. {error}.")
