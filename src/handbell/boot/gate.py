"""The first step: says "certainly not for us" or "maybe", so that most events end with nothing installed.

It runs on the runner's own Python for every event, so it imports little, and nothing but the standard library.
"""

import json
import os
import sys

DEFAULT_PHRASE = "@claude"
DEFAULT_LABEL = "claude"

_PACKAGE = os.path.dirname(__file__)
REQUIREMENTS = os.path.normpath(os.path.join(_PACKAGE, "..", "..", "..", "requirements"))
PYTHON_IN_VENV = os.path.join("Scripts", "python.exe") if sys.platform == "win32" else os.path.join("bin", "python")
# The two parts of an environment, which are installed independently of each other.
VENV = "venv"
SDK = os.path.join("sdk", "claude_agent_sdk")


def main() -> int:
    if not _may_be_for_us():
        print("Nothing to do: there is no prompt, and the event has no trigger phrase, label or assignee.")
        write_outputs(conclusion="skipped", skip_reason="no_trigger")
        return 0
    from handbell.boot.fingerprint import fingerprint  # loads OpenSSL, which a skip can do without

    environment = environment_folder()
    python = os.path.join(environment, VENV, PYTHON_IN_VENV)
    is_installed = os.path.exists(python) and os.path.exists(os.path.join(environment, SDK))
    write_outputs(
        proceed="true",
        folder=os.path.join(os.environ["RUNNER_TEMP"], f"handbell-{os.urandom(8).hex()}"),
        runner_python=sys.executable,
        python=python if is_installed else "",
        # By these, `recover` can tell that the agent has changed none of the code that it is about to run.
        checker_sha256=_sha256(_read(_PACKAGE, "fingerprint.py")),
        source_fingerprint=fingerprint(os.path.dirname(os.path.dirname(_PACKAGE))),
        venv_fingerprint=fingerprint(os.path.join(environment, VENV)) if is_installed else "",
    )
    return 0


def may_trigger(payload: object, *, phrase: str, label: str, assignee: str) -> bool:
    """False only if the full check would certainly find no trigger. A blank setting has its default."""
    written = _at(payload, "comment") or _at(payload, "review")
    subject = _at(payload, "pull_request") or _at(payload, "issue") or _at(payload, "discussion")
    # Gitea has its own words: a review's `content`, the `added_labels`, and all `assignees` for the new one.
    texts = (
        [_at(written, "body"), _at(written, "content")] if written else [_at(subject, "title"), _at(subject, "body")]
    )
    labels = [_at(payload, "label"), *_list(_at(payload, "changes", "added_labels"))]
    is_assignment = _at(payload, "action") == "assigned"
    people = [_at(payload, "assignee"), *(_list(_at(subject, "assignees")) if is_assignment else ())]
    wanted = _fold(phrase) or DEFAULT_PHRASE
    return (
        any(wanted in _fold(text) for text in texts)
        or any(_fold(_at(each, "name")) == (_fold(label) or DEFAULT_LABEL) for each in labels)
        or any(_login(_at(each, "login")) == _login(assignee) != "" for each in people)
    )


def given(name: str) -> str:
    return os.environ.get(f"HANDBELL_INPUT_{name.upper()}", "").strip()


def environment_folder() -> str:
    """Where the dependencies go. Containers share their host's tool cache, so the name depends on the Python too."""
    locks = b"".join(_read(REQUIREMENTS, name) for name in ("action.txt", "sdk.txt", "uv.txt"))
    # A runner with a Claude Code of its own may get an environment that has none.
    variant = (sys.version, sys.base_prefix, bool(given("path_to_claude_code_executable")))
    cache = os.environ.get("RUNNER_TOOL_CACHE") or os.environ["RUNNER_TEMP"]
    return os.path.join(cache, "handbell", _sha256(locks + repr(variant).encode())[:16])


def write_outputs(**outputs: str) -> None:
    with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8") as file:
        file.writelines(f"{name}={value}\n" for name, value in outputs.items())


def _may_be_for_us() -> bool:
    if os.environ.get("HANDBELL_ALWAYS") == "true":
        return True
    try:
        return may_trigger(
            json.loads(_read(os.environ["GITHUB_EVENT_PATH"])),
            phrase=given("trigger_phrase"),
            label=given("label_trigger"),
            assignee=given("assignee_trigger"),
        )
    except Exception:  # whatever is wrong with the payload, the full check can say it better
        return True


def _at(value: object, *keys: str) -> object:
    for key in keys:
        if not isinstance(value, dict | None):
            raise TypeError(f"`{key}` is not in an object")
        value = value and value.get(key)
    return value


def _list(value: object) -> list[object]:
    return value if isinstance(value, list) else []


def _fold(text: object) -> str:
    """Equal for any two texts that are equal but for case and spacing, whichever way Python is asked to compare."""
    letters = str(text or "").replace("\ufeff", "").upper().casefold().replace("\u0307", "")
    return " ".join(letters.split())


def _login(text: object) -> str:
    return _fold(text).lstrip("@").removesuffix("[bot]")


def _read(*path: str) -> bytes:
    with open(os.path.join(*path), "rb") as file:
        return file.read()


def _sha256(data: bytes) -> str:
    import hashlib  # loads OpenSSL, which a skip can do without

    return hashlib.sha256(data).hexdigest()
