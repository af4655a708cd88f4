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
from handbell.trusted.files import PLAIN, Blob
from handbell.trusted.overlay import ASIDE, MANIFEST
from handbell.trusted.revision import Difference
from handbell.work.worktree import BACKUP_FOLDER, Worktree

TOKEN = "ghp_" + "x1Y2" * 9


@pytest.fixture
def start(github, tmp_path):
    return partial(working, github, tmp_path)


def keep(work):
    keep_in_journal(work.unsaved, Account("agent"), work.services.ledger, work.services.journal)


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


@pytest.mark.parametrize("command", ["git stash --all", "cp .env copy; git add copy; git commit -m x; git clean -fdx"])
async def test_earlier_steps_files_stay_out_and_come_back(start, github, command):
    github.commit({".gitignore": ".env\n"})
    pull = github.open_pull({"report.txt": "theirs\n"})
    earlier = "echo EARLIER | tee .env report.txt >> README.md; chmod 600 .env"
    async with start(on=pull, earlier=earlier) as work:
        keep(work)
        work.write("app.py", "changed\n")
        await work.run(f"{command}; touch .git/index.lock")
        await salvage(work, journal_of(work))
        assert await work.run("test $(git branch --show-current) = main") == 0
    assert "+changed" in published(github) and "EARLIER" not in published(github)
    assert all("EARLIER" in (work.root / name).read_text() for name in (".env", "report.txt", "README.md"))
    assert (work.root / ".env").stat().st_mode & 0o777 == 0o600


async def test_without_a_branch_the_overlay_is_undone_and_edits_stay(start, github):
    github.commit({".mcp.json": "theirs"})
    async with start() as work:
        differences = {
            ".mcp.json": Difference(Blob(PLAIN, b"ours"), None),
            ".husky/a": Difference(Blob(PLAIN, b""), None),
        }
        worktree = Worktree(work.unsaved.clone.checkout, None, work.services.journal)
        await worktree.enter(work.services.job.hidden)
        await worktree.apply_overlay(differences)
        manifest = work.root / ".git" / ASIDE / MANIFEST
        manifest.write_text(manifest.read_text().replace('"places": [', '"places": ["../kept", ".git/HEAD", '))
        await work.run("echo changed | tee app.py ../kept")
        await salvage(work, journal_of(work))
        assert await work.run('test "$(git status --short --ignored)" = " M app.py"; test -f ../kept') == 0
    assert (work.root / ".mcp.json").read_text() == "theirs" and not github.writes


async def test_no_repository_further_up_is_taken_for_the_checkout(start, github):
    async with start() as work:
        keep(work)
        await work.run("mv .git ..")
        assert "no longer a repository" in await salvage(work, journal_of(work))
    assert not github.writes


async def test_a_forged_backup_writes_nothing_into_gits_folder_or_outside_the_checkout(start):
    async with start(earlier="echo x > left.txt") as work:
        keep(work)
        manifest = work.services.job.hidden / BACKUP_FOLDER / "manifest.json"
        copy = json.loads(manifest.read_text())["copies"]["left.txt"]
        copies = dict.fromkeys((".git/planted", "../planted", "honest"), copy) | {"read": str(work.root / "app.py")}
        manifest.write_text(json.dumps({"copies": copies}))
        await salvage(work, journal_of(work))
    assert [path for path in copies if (work.root / path).exists()] == ["honest"]
