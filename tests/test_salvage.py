"""Delivery from the journal of a killed run, which the agent may have written."""

import asyncio
import json
import subprocess
import sys
from functools import partial

import pytest
from agent_steps import answers
from working import files_on, published, working

from handbell.delivery.pending import keep_in_journal
from handbell.domain.thread import Account
from handbell.runner.inputs import PREFIX

TOKEN = "ghp_" + "x1Y2" * 9


@pytest.fixture
def start(github, tmp_path):
    return partial(working, github, tmp_path)


def keep(work):
    keep_in_journal(work.owed, Account("agent"), work.services.ledger, work.services.journal)


def journal_of(work):
    return json.loads((work.services.job.folder / "journal.json").read_text())


async def salvage(work, journal, **inputs):
    """Returns the log. `recover` starts it without bytecode, which takes seconds and is left to the whole runs."""
    job = work.services.job
    env = {**job.environment, "HANDBELL_FOLDER": f"{job.folder}-salvage"}
    env |= {name: str(job.temp / name.lower()) for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
    env |= {PREFIX + name.upper(): value for name, value in ({"github_token": job.token} | inputs).items()}
    command = [sys.executable, "-I", "-c", "from handbell.salvage import main; main()"]
    done = await asyncio.to_thread(
        subprocess.run, command, env=env, input=json.dumps(journal), capture_output=True, text=True
    )
    assert done.stderr == ""
    return done.stdout


async def test_a_forged_journal_moves_no_branch_of_somebody_elses(start, github):
    before = github.git.find("main")
    async with start() as work:
        keep(work)
        work.write("app.py", "changed\n")
        await work.run("git commit -am Change")
        journal = journal_of(work)
        journal["checkout"]["branch"] |= {"name": "main", "tip": before}
        await salvage(work, journal)
    assert github.git.find("main") == before and "+changed" in published(github)


async def test_a_forged_journal_publishes_no_folder_outside_the_workspace(start, github, tmp_path):
    async with start() as work:
        keep(work)
        work.write("app.py", "changed\n")
        await work.run(f"cp -R . {tmp_path}/elsewhere; ln -s {tmp_path}/elsewhere link")
        journal = journal_of(work)
        journal["checkout"]["root"] = str(work.root / "link")
        assert "outside the workspace" in await salvage(work, journal)
    assert not github.writes


async def test_the_jobs_token_stands_in_and_no_unknown_token_or_protected_path_is_pushed(start, github):
    async with start() as work:
        keep(work)
        for path, content in {"app.py": "changed\n", "unknown.env": TOKEN, "deploy/prod.yml": "new\n"}.items():
            work.write(path, content)
        await work.run("git add -A; git commit -m Change")
        github.fail("POST .*token-exchange", 401)
        await salvage(work, journal_of(work) | {"answer": "Half done."}, github_token="", protected_paths="deploy/")
    assert files_on(github, work.branch) == {"README.md", "app.py"} and "+changed" in published(github)
    [answer] = answers(github)
    assert answer.startswith("**Killed**") and "Half done." in answer and "+new" in answer
    assert "`unknown.env`" in answer and TOKEN not in answer


async def test_a_dry_run_stays_one(start, github):
    async with start() as work:
        keep(work)
        work.write("app.py", "changed\n")
        assert "handbell was killed" in await salvage(work, journal_of(work), dry_run="true")
    assert not github.writes
