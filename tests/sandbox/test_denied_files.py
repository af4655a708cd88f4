import os

from handbell.domain.rules import Rule
from handbell.git.command import Git
from handbell.runner.processes import Processes
from handbell.sandbox.hidden_files import MAX_IN_FOLDER, denied_files


async def test_untracked_files_that_a_rule_covers_but_for_a_builds_bulk(job, clone):
    clone()
    denied = [".env", "app/.env", "app/secrets/key", "tls.pem", "whole.txt"]
    others = ["notes.txt", "node_modules/a/test.pem", *(f"build/{n}" for n in range(MAX_IN_FOLDER + 1))]
    for path in (job.workspace / name for name in (*denied, *others)):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    scopes = ("./.env", "./secrets/**", "//**/*.pem", f"/{job.workspace.as_posix()}/whole.txt", "build/**", "app.py")
    rules = [*(Rule("Read", scope) for scope in scopes), Rule("Edit", "notes.txt"), Rule("Read", "~/notes.txt")]

    found = await denied_files(Git(Processes(os.environ), job.workspace), job.workspace / "app", rules)

    assert found == [job.workspace / name for name in denied]
