"""Puts placeholders where files hold the run's credentials, and puts the files back afterwards."""

import os
import re
import stat
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path
from typing import Protocol

from handbell.boot.logins import swap_tokens
from handbell.boot.paths import is_plain, replace_file
from handbell.domain.errors import Problem
from handbell.domain.job import Job
from handbell.secrets import credential_files
from handbell.secrets.git_config import entries, find_credentials, find_repositories, without_credentials
from handbell.secrets.matcher import Matcher, secret_lines
from handbell.secrets.store import GITHUB_PREFIX, Placeholders, Secrets

_Restore = Callable[[Path, str], str | None]  # from a file and its original text, what it is to hold afterwards
_Warn = Callable[[str], None]


class Journal(Protocol):
    """Where the files are noted, so that they can be put back after a kill."""

    def note_file(self, path: Path, content_without_secrets: str) -> None: ...

    def note_login(self, path: Path, placeholders: list[str], *, holds_only_job_token: bool) -> None: ...


@dataclass(frozen=True, repr=False)
class Found:
    tokens: set[str]  # for the forge, in the checkouts
    by_repository: dict[str, str]  # the token with which each other repository was checked out, unless it is the job's
    logins: str  # all that the package managers' files now hold


@contextmanager
def hide_credentials(
    job: Job, git_dir: Path | None, secrets: Secrets, journal: Journal, warn: _Warn, *, exposed: Collection[str] = ()
) -> Iterator[Found]:
    """End the agent's processes before leaving this: the credentials are then back on disk."""
    listing = credential_files.list_workspace(job)
    groups = credential_files.checkout_configs(job, listing, git_dir)
    checkouts = {path: text for group in groups for path, text in group.items()}
    everything = "\n".join(checkouts.values())
    tokens = find_credentials(everything, job)
    secrets.add(job.token, *tokens, *_ssh_key(everything, job))
    known, placeholders = Matcher(secrets.credentials.difference(exposed)), secrets.placeholders
    own_config = credential_files.common_dir(git_dir) / "config" if git_dir else None
    logins = credential_files.logins(job, listing)
    users_own = logins | credential_files.global_configs(job)
    files = credential_files.left_by_steps(job) | users_own | checkouts
    hidden = {path: _hide(text, known, placeholders) for path, text in files.items()}
    for_forge = [each for each in known.tokens if each == job.token or each in tokens or GITHUB_PREFIX.match(each)]
    forge_placeholders, restore = list(map(placeholders.of, for_forge)), partial(_with_edits, known, placeholders)

    with ExitStack() as stack:
        for path, text in files.items():
            if hidden[path] == text or (path not in checkouts and credential_files.belongs_to_machine(path, job)):
                continue
            if path in checkouts:
                journal.note_file(path, without_credentials(text, Matcher(secrets.credentials), job))
            elif path in users_own:
                only_job_token = swap_tokens(hidden[path], {placeholders.of(job.token): job.token}) == text
                journal.note_login(path, forge_placeholders, holds_only_job_token=only_job_token)
            # Of the checkout's own, `keep_git_settings` says which edits stay.
            keeps_edits = path == own_config or (path in users_own and path not in checkouts)
            stack.enter_context(_replaced(path, text, hidden[path], warn, restore if keeps_edits else None))
        if git_dir and own_config:
            changed = [path for path, text in logins.items() if hidden[path] != text]
            _ignore(stack, changed, git_dir.parent.resolve(), own_config.with_name("info") / "exclude", warn)
        own_tokens = dict(pair for group in groups for pair in _own_tokens("\n".join(group.values()), job))
        yield Found(tokens, own_tokens, "\n".join(hidden[path] for path in logins))


def machine_logins(job: Job, secrets: Secrets) -> dict[Path, str]:
    """The files that still hold a credential, since they are the machine's. Each has the text to show instead."""
    known, files = Matcher(secrets.credentials), credential_files.logins(job, {}) | credential_files.global_configs(job)
    return {
        path: _hide(text, known, secrets.placeholders)
        for path, text in files.items()
        if known.within(text) and credential_files.belongs_to_machine(path, job)
    }


def _ignore(stack: ExitStack, paths: Iterable[Path], root: Path, exclude: Path, warn: _Warn) -> None:
    """So that `git add -A` takes no placeholder into a commit, which the gate would refuse."""
    names = [path.relative_to(root).as_posix() for path in paths if path.is_relative_to(root)]
    if names and exclude.is_file():
        text = credential_files.read_text(exclude)
        patterns = "".join("\n/" + re.sub(r"[\\*?\[]", r"\\\g<0>", name) for name in names)
        stack.enter_context(_replaced(exclude, text, f"{text}{patterns}\n", warn))


def _ssh_key(text: str, job: Job) -> set[str]:
    """The lines of the key that actions/checkout keeps for its `ssh-key` input."""
    commands = (entry.value for entry in entries(text) if entry.key == "sshcommand")
    names = re.findall(r'-i "\$RUNNER_TEMP/([\w-]+)"', "\n".join(commands))
    return secret_lines("\n".join(credential_files.read_text(job.temp / name) for name in names))


def _own_tokens(config: str, job: Job) -> Iterator[tuple[str, str]]:
    shared = min(find_credentials(config, job), key=lambda token: (token == job.token, token), default="")
    for repository, in_url in find_repositories(config, job):
        if (token := in_url or shared) not in ("", job.token) and repository != job.repository.lower():
            yield repository, token


def _hide(text: str, known: Matcher, placeholders: Placeholders) -> str:
    return known.drop_lines(known.replace(text, placeholders.of))


def _with_edits(known: Matcher, placeholders: Placeholders, path: Path, original: str) -> str | None:
    """The file as the agent left it, with the credentials back. One that is gone, or is now a link, stays so."""
    if not is_plain(path):
        return None
    with path.open("rb") as file:
        current = file.read(credential_files.MAX_FILE_BYTES + 1)
    if len(current) > credential_files.MAX_FILE_BYTES:
        raise OSError("it has grown too large")
    originals, edited = original.splitlines(True), current.decode(errors="surrogateescape").splitlines(True)
    hidden = [_hide(line, known, placeholders) for line in originals]  # a dropped line is empty
    secrets = {placeholders.of(token): token for token in known.tokens}
    lines: list[str] = []
    for change, start, end, edit_start, edit_end in SequenceMatcher(None, hidden, edited).get_opcodes():
        lines += (originals[index] for index in range(start, end) if change == "equal" or not hidden[index])
        if change != "equal":
            lines.append(swap_tokens("".join(edited[edit_start:edit_end]), secrets))
    return "".join(lines)


@contextmanager
def _replaced(path: Path, original: str, hidden: str, warn: _Warn, restore: _Restore | None = None) -> Iterator[None]:
    file, folder = path.stat(), path.parent.stat()
    try:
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
                warn(f"{path} was not put back, because its folder was replaced during the run.")
            elif (text := restore(path, original) if restore else original) is not None:
                _write(path, text, file)
        except (OSError, RuntimeError) as error:  # the latter is a loop of links
            warn(f"{path} could not be put back for later steps: {error}.")


def _write(path: Path, text: str, like: os.stat_result) -> None:
    replace_file(path, text.encode(errors="surrogateescape"), stat.S_IMODE(like.st_mode))
    if sys.platform != "win32" and os.geteuid() == 0:  # a container's root, among the files of the host's user
        os.lchown(path, like.st_uid, like.st_gid)
