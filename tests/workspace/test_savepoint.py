"""Whatever a script does to the checkout is taken back, and the agent's work is as it was."""

import pytest
from working import shell, working

from handbell.domain.ledger import Edited
from handbell.workspace.contents import has_changes
from handbell.workspace.savepoint import savepoint

STATE = "{ git status -sb -uall; git diff; git diff --cached; git show-ref; git rev-parse HEAD; cat new.py; } > ../%s"


@pytest.mark.parametrize(
    "script",
    [
        "echo x >> app.py; echo x >> new.py; echo x >> early.log; chmod +x README.md",
        "rm app.py new.py; mkdir app.py; touch app.py/inside 'a [b]*'; git init -q nested",
        "echo junk > .gitignore; touch junk; mkdir -p deep/er; touch deep/er/file; git add deep",
        "git checkout -qb other; git commit -qam Mine; git tag v9; git checkout -q --detach",
        "git reset -q --hard; git clean -qf new.py",
    ],
)
async def test_a_script_leaves_no_trace(github, tmp_path, script):
    async with working(github, tmp_path, earlier="echo early > early.log") as work:
        work.write("app.py", "staged\n")
        await work.run("git add app.py")
        work.write("app.py", "edited\n")
        work.write("new.py", "new\n")
        found = work.owed.worktree.baseline
        await work.run(STATE % "before")
        async with savepoint(found.git, found.untracked):
            assert await work.run(script) == 0
        await work.run(STATE % "after")
        assert (work.root / "../after").read_text() == (work.root / "../before").read_text()
        assert (await work.save(finished=False)).named == {}


async def test_the_agents_work_in_a_submodule_is_put_back_too(github, tmp_path):
    earlier = """git init -q ../gears; (cd ../gears; echo one > gear; git add gear; git commit -qm One)
        git -c protocol.file.allow=always submodule -q add "$PWD/../gears"
        git commit -qm Gears; git push -q origin main"""
    async with working(github, tmp_path, earlier=earlier) as work:
        work.write("gears/gear", "two\n")
        async with savepoint(work.owed.worktree.baseline.git):
            assert await work.run("git -C gears reset --hard; touch gears/junk") == 0
        assert (work.root / "gears/gear").read_text() == "two\n" and not (work.root / "gears/junk").exists()


async def test_a_file_that_git_skips_is_put_back_too(github, tmp_path):
    async with working(github, tmp_path) as work:
        await work.run("git update-index --skip-worktree README.md; echo trusted > README.md")
        async with savepoint(work.owed.worktree.baseline.git, overlaid=[work.root / "README.md"]) as saved:
            await work.run("echo formatted > README.md")
        assert (saved.restored, (work.root / "README.md").read_text()) == (["README.md"], "trusted\n")
        assert shell("git diff --quiet", work.root, work.env) == 0


@pytest.mark.parametrize(
    ("command", "with_branch", "without"),
    [
        ("touch app.py; git commit -q --allow-empty -m Nothing", False, False),
        ("git fetch -q origin other; git stash -q; git checkout -q FETCH_HEAD", False, False),
        ("touch cache", False, True),
        ("rm app.py", True, True),
        ("git stash -q; git checkout -qb mine; echo x > app.py; git commit -qam Mine", True, True),
    ],
)
async def test_what_counts_as_a_change(github, tmp_path, command, with_branch, without):
    github.commit({"theirs.py": "x\n"}, "Theirs", branch="other")
    async with working(github, tmp_path, earlier="echo x >> README.md; touch early.log") as work:
        assert await work.run(command) == 0
        found, edits = work.owed.worktree.baseline, work.services.ledger.all(Edited)
        assert [await has_changes(found, edits, branch) for branch in (work.branch, "")] == [with_branch, without]


async def test_links_that_are_left_lead_no_change_outside(github, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    for name in ("early.log", "Cargo.lock"):
        (outside / name).touch()
    before = {file: file.stat().st_mtime_ns for file in outside.iterdir()}
    async with working(github, tmp_path, earlier="mkdir logs; touch early.log logs/early.log") as work:
        worktree = work.owed.worktree
        async with savepoint(worktree.baseline.git, worktree.baseline.untracked):
            await work.run(f"echo logs > .git/info/exclude; rm -r logs; ln -s {outside} logs; ln -sf logs/early.log .")
        await work.run(f"mkdir .git/a.lock; rm -r .git/refs; ln -s {outside} .git/refs")
        await worktree.release()
    assert {file: file.stat().st_mtime_ns for file in outside.iterdir()} == before
