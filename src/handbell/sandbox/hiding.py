"""Takes the credentials that lie in files out of the agent's reach, and puts the files back afterwards."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from handbell.domain.errors import Problem
from handbell.domain.job import Job
from handbell.runner.files import replace_file
from handbell.runner.journal import Journal
from handbell.runner.log import Log
from handbell.sandbox import credential_files
from handbell.sandbox.git_config import upstreams
from handbell.sandbox.git_credentials import find_credentials, find_ssh_key, without_credentials
from handbell.sandbox.known_secrets import KnownSecrets


@contextmanager
def hide_credentials(job: Job, git_dir: Path | None, log: Log, journal: Journal) -> Iterator[None]:
    """End the agent's processes before leaving this: the credentials are then back on disk."""
    checkouts = credential_files.checkout_configs(job, git_dir)
    found = {secret for text in checkouts.values() for secret in find_credentials(text, job) | find_ssh_key(text, job)}
    for secret in found:
        log.mask(secret)
    known = KnownSecrets([*log.redact.secrets, *found, job.token])
    own_config = credential_files.common_dir(git_dir) / "config" if git_dir else None

    with ExitStack() as stack:
        configs = credential_files.global_configs(job) | checkouts
        for path, text in (credential_files.other_files(job) | configs).items():
            hidden = without_credentials(text, known, job) if path in configs else known.drop_lines(text)
            if hidden != text or path == own_config:
                if path in checkouts:
                    journal.note_file(path, hidden)
                stack.enter_context(_replaced(path, text, hidden, log, keep_upstreams=path == own_config))
        yield


@contextmanager
def _replaced(path: Path, original: str, hidden: str, log: Log, *, keep_upstreams: bool) -> Iterator[None]:
    file, folder = path.stat(), path.parent.stat()
    try:
        if hidden != original:
            _write(path, hidden, file)
    except OSError as error:
        raise Problem(
            f"{path} holds a credential that cannot be hidden from the agent ({error.strerror}).",
            "Let the job's user replace the file, or keep the credential out of it.",
        ) from None
    try:
        yield
    finally:
        try:
            if path.parent.resolve() != path.parent or not os.path.samestat(path.parent.stat(), folder):
                log.warning(f"{path} was not put back, because its folder was replaced during the run.")
            else:
                added = upstreams(original, credential_files.read_text(path)) if keep_upstreams else ""
                _write(path, f"{original}\n{added}" if added else original, file)
        except (OSError, RuntimeError) as error:  # the latter is a loop of links
            log.warning(f"{path} could not be put back for later steps: {error}.")


def _write(path: Path, text: str, like: os.stat_result) -> None:
    replace_file(path, text.encode(errors="surrogateescape"), stat.S_IMODE(like.st_mode))
    if sys.platform != "win32" and os.geteuid() == 0:  # a container's root, among the files of the host's user
        os.lchown(path, like.st_uid, like.st_gid)
