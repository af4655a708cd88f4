import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handbell.boot import gate
from handbell.boot.fingerprint import fingerprint
from handbell.domain.errors import Problem, Skip
from handbell.events.parse import parse_event
from handbell.events.request import choose_mode
from handbell.runner.inputs import parse_inputs

PACKAGE = Path(gate.__file__).parent
CHATTER = {"comment": {"body": "Thanks!"}, "issue": {"title": "Bug", "body": "@claude fix it"}}


@pytest.fixture
def run_gate(tmp_path):
    def run_gate(payload, *flags, **env):
        (tmp_path / "event").write_text(payload if isinstance(payload, str) else json.dumps(payload))
        (tmp_path / "out").write_text("")
        env |= {"GITHUB_EVENT_PATH": "event", "GITHUB_OUTPUT": "out", "RUNNER_TEMP": str(tmp_path)}
        env |= {"RUNNER_TOOL_CACHE": str(tmp_path)}
        command = [sys.executable, "-I", "-S", *flags, PACKAGE.parents[1] / "launch.py", "gate"]
        done = subprocess.run(command, env=os.environ | env, cwd=tmp_path, capture_output=True, text=True, check=True)
        return dict(line.split("=", 1) for line in (tmp_path / "out").read_text().splitlines()), done.stderr

    return run_gate


def test_an_event_without_a_trigger_is_skipped_with_few_imports(run_gate):
    outputs, timings = run_gate(CHATTER, "-X", "importtime")
    assert outputs == {"conclusion": "skipped", "skip_reason": "no_trigger"}
    imported = {line.rpartition("|")[2].strip() for line in timings.splitlines()}
    assert "json" in imported and not imported & {"typing", "pathlib", "dataclasses", "hashlib"}


def test_a_possible_trigger_gets_a_fresh_folder_and_the_fingerprint_of_the_code(run_gate, tmp_path):
    first, second = (run_gate(CHATTER, HANDBELL_INPUT_TRIGGER_PHRASE="THANKS")[0] for _ in range(2))
    assert first["proceed"] == "true" and first["python"] == "" and "conclusion" not in first
    assert first["folder"] != second["folder"] and Path(first["folder"]).parent == tmp_path
    assert first["checker_sha256"] == hashlib.sha256((PACKAGE / "fingerprint.py").read_bytes()).hexdigest()
    assert first["source_fingerprint"] == fingerprint(str(PACKAGE.parents[1]))


@pytest.mark.parametrize("payload", ["", "{", "[]", {"comment": "text"}])
def test_an_unreadable_payload_is_left_to_the_full_check(run_gate, payload):
    assert run_gate(payload)[0]["proceed"] == "true"


def test_a_prompt_passes_whatever_the_event(run_gate):
    assert run_gate({}, HANDBELL_ALWAYS="true")[0]["proceed"] == "true"


@pytest.mark.parametrize(
    "payload",
    [
        {},
        {"review": {"body": None}, "pull_request": {"body": "@claude"}},
        {"label": {"name": "claude-later"}, "issue": {"title": "Bug", "body": None}},
        {"assignee": {"login": "someone"}, "issue": {"title": "Bug"}},
    ],
)
def test_what_only_resembles_a_trigger_is_rejected(payload):
    assert not gate.may_trigger(payload, phrase="", label="", assignee="")


@pytest.mark.parametrize(("login", "setting"), [("Claude[bot]", "@claude"), ("claude", " claude[BOT]")])
def test_an_assignee_is_matched_as_people_type_logins(login, setting):
    assert gate.may_trigger({"assignee": {"login": login}}, phrase="", label="", assignee=setting)


NAMES = st.sampled_from(["claude", "Claude", "claude[bot]", "straße", "STRASSE", "İx", "ǰ", "two words"])
SETTINGS = st.tuples(st.sampled_from(["", " ", "\ufeff", "@"]), NAMES | st.just(""), st.sampled_from(["", "\r\n"]))
TEXTS = st.lists(NAMES | NAMES.map("@{}".format) | st.sampled_from(" \n`*."), max_size=3).map("".join)
EVENTS = [
    ("issue_comment", "created", "issue", "comment"),
    ("pull_request_review", "submitted", "pull_request", "review"),
    ("pull_request_review_comment", "created", "pull_request", "comment"),
    *(
        (name, action, subject, None)
        for name, subject in (("issues", "issue"), ("pull_request", "pull_request"))
        for action in ("opened", "edited", "labeled", "assigned", "synchronize", "reopened")
    ),
]


@st.composite
def events(draw):
    name, action, subject, post = draw(st.sampled_from(EVENTS))
    times = dict.fromkeys(("created_at", "updated_at"), "2026-01-01T00:00:00Z")
    labels = [{"name": draw(NAMES)}]
    payload = {
        "action": action,
        subject: {"number": 1, "title": draw(TEXTS), "body": draw(TEXTS | st.none()), "labels": labels, **times},
        "changes": {"body": {"from": ""}, "title": {"from": ""}} if action == "edited" else None,
        "label": labels[0] if action == "labeled" else None,
        "assignee": {"login": draw(NAMES)} if action == "assigned" else None,
    }
    if post:
        payload[post] = {"id": 2, "body": draw(TEXTS), "html_url": "https://github.test", **times}
    return name, payload


@pytest.mark.property
@given(events(), st.tuples(*[SETTINGS.map("".join)] * 3), st.booleans())
def test_the_gate_never_rejects_what_the_full_check_accepts(event, settings, track_progress):
    name, payload = event
    phrase, label, assignee = settings
    texts = {"trigger_phrase": phrase, "label_trigger": label, "assignee_trigger": assignee}
    inputs = parse_inputs(texts | {"track_progress": str(track_progress)})
    parsed = parse_event(name, payload, "someone")
    try:
        choose_mode(parsed, inputs)
    except (Skip, Problem):
        return
    assert gate.may_trigger(payload, phrase=phrase, label=label, assignee=assignee)
