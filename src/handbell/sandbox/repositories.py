"""git's settings do not outlast the sandbox."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from handbell.boot.git_settings import record_settings, restore_settings
from handbell.credentials.credential_files import read_text
from handbell.credentials.git_config import upstreams
from handbell.domain.job import Job
from handbell.runner.log import Log


@contextmanager
def keep_git_settings(job: Job, lasting: Sequence[Path], git_dirs: Sequence[Path], log: Log) -> Iterator[None]:
    """End the sandbox's processes before leaving this. In `git_dirs`, new branches keep their upstreams."""
    record_settings(job.folder, lasting)
    originals = {git_dir / "config": read_text(git_dir / "config") for git_dir in git_dirs}
    try:
        yield
    finally:
        added = {config: upstreams(text, read_text(config)) for config, text in originals.items()}
        try:
            restore_settings(job.folder)
        except OSError as error:
            log.warning(f"git's settings could not be put back, so later steps should not run git there. {error}.")
        for config, sections in added.items():
            # Only to the file that has just been put back: a link of the agent's could lead anywhere.
            if sections and read_text(config) == originals[config] != "" and config.resolve() == config:
                with suppress(OSError), config.open("a", encoding="utf-8", errors="surrogateescape") as file:
                    file.write(f"\n{sections}")
