"""A check sees the right files, and afterwards the agent's work is as it was."""

import asyncio
import os

import pytest
from checking import Checking
from working import shell, working

from handbell.checks import files
from handbell.checks.checker import Check
from handbell.checks.files import has_changes
from handbell.work.savepoint import Savepoint

STATE = """{ git status -sb -uall; git diff; git diff --cached; git show-ref; git rev-parse HEAD
    ls .git | grep handbell || :
    find . -name .git -prune -o -type d -print -o -type l -print -o -exec cksum {} + | sort; } > ../%s"""
SUBMODULE = """git init -q ../gears; (cd ../gears; echo one > gear; git add gear; git commit -qm One)
    git -c protocol.file.allow=always submodule -q add "$PWD/../gears"
    git commit -qm Gears; git push -q origin main"""


async def state(work):
    await work.run(STATE % "state")
    return (work.root / "../state").read_text()


async def change_much(work):
    work.write("app.py", "staged\n")
    await work.run("git add app.py; rm README.md; mkdir README.md; ln -s app.py link")
    for name in ("app.py", "new.py", "test.py", "README.md/inside", "deep/er/a [b]*"):
        work.write(name, "edited\r\n")


@pytest.mark.parametrize(
    "script",
    [
        "echo x >> app.py; echo x >> new.py; echo x >> test.py; chmod +x app.py",
        "rm -f app.py new.py; mkdir app.py; touch app.py/inside 'a [b]*'; git init -q nested",
        "echo junk > .gitignore; touch junk; mkdir -p deep/er; touch deep/er/file; git add deep",
        "git checkout -qb other; git commit -qam Mine; git tag v9; git checkout -q --detach",
        "git reset -q --hard",
    ],
)
async def test_a_check_leaves_no_trace_with_or_without_the_change(github, tmp_path, script):
    async with working(github, tmp_path) as work:
        await change_much(work)
        before = await state(work)
        assert await Checking(work).passes(script, "test.py") == (True, True)
        assert await state(work) == before


async def test_without_the_change_there_is_what_the_run_found_and_the_tests(github, tmp_path):
    async with working(github, tmp_path, earlier="echo early > early.log; echo patched > README.md") as work:
        for name in ("app.py", "new/module.py", "tests/test.py"):
            work.write(name, "edited\n")
        await work.run("git add app.py; git commit -qm Edit")
        told = await Checking(work).call("ls; git ls-files; cat README.md early.log; grep -c edited app.py", "tests")
        assert (
            "```\nREADME.md\napp.py\nearly.log\ntests\nREADME.md\napp.py\ntests/test.py\npatched\nearly\n0\n```" in told
        )


async def test_a_commit_is_checked_with_ignored_and_earlier_files_and_no_others(github, tmp_path):
    github.commit({".gitignore": "*.cache\n"}, "Ignore")
    async with working(github, tmp_path, earlier="echo early > early.log; echo patched > README.md") as work:
        await work.run("echo committed > app.py; git commit -qm Edit app.py; echo later > app.py; git init -q nested")
        await work.run("touch a.cache left.py; head -c 11000000 /dev/zero > large; touch locked; chmod 0 locked")
        result = await Checking(work).on_commit("ls; cat app.py README.md")
        assert result.output.split() == ["README.md", "a.cache", "app.py", "early.log", "committed", "patched"]
        assert {"left.py", "large", "locked", "nested"} < set(os.listdir(work.root))  # noqa: PTH208


async def test_an_earlier_steps_file_that_a_check_writes_to_is_not_taken_for_work(github, tmp_path):
    async with working(github, tmp_path, earlier="echo early > early.log") as work:
        await Checking(work).call("echo x >> early.log")
        assert (await work.save(finished=False)).named == {}


async def test_work_in_a_submodule_is_set_aside_and_put_back_too(github, tmp_path):
    async with working(github, tmp_path, earlier=SUBMODULE) as work:
        work.write("gears/gear", "two\n")
        checking = Checking(work)
        assert (await checking.on_commit("cat gears/gear")).output == "one"
        assert await checking.passes("grep two gears/gear; git -C gears reset --hard; touch gears/junk") == (True, None)
        assert (work.root / "gears/gear").read_text() == "two\n" and not (work.root / "gears/junk").exists()


async def test_the_trusted_configuration_is_put_back_too(github, tmp_path):
    async with working(github, tmp_path) as work:
        await work.run("git update-index --skip-worktree README.md; echo trusted > README.md")
        result = await Checking(work, overlaid=[work.root / "README.md"]).on_commit("echo formatted > README.md")
        assert (result.restored, (work.root / "README.md").read_text()) == (("README.md",), "trusted\n")
        assert shell("git diff --quiet", work.root, work.env) == 0


@pytest.mark.parametrize("cancels", [1, 20])
async def test_a_cancel_while_the_change_is_set_aside_puts_it_back(github, tmp_path, cancels):
    async with working(github, tmp_path) as work:
        await change_much(work)
        before, checking = await state(work), Checking(work)
        call = asyncio.create_task(checking.call("test -f new.py || { touch ../aside; sleep 600; }", "test.py"))
        while not ((work.root / "../aside").exists() or call.done()):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        for _ in range(cancels):
            call.cancel()
            await asyncio.sleep(0.005)
        await checking.tool.stop()
        assert await state(work) == before


class Killed(BaseException):
    pass


@pytest.mark.parametrize(
    "renames", [pytest.param(n, marks=() if n in (2, 9) else pytest.mark.sweep) for n in range(15)]
)
async def test_a_kill_at_any_rename_loses_nothing(github, tmp_path, monkeypatch, renames):
    """From the kill on, the run moves no file. The last step then puts them back."""
    async with working(github, tmp_path) as work:
        await change_much(work)
        before, replace, left = await state(work), os.replace, iter(range(renames + 1))

        def dying_replace(*args, **options):
            if next(left, None) is None:
                raise Killed
            replace(*args, **options)

        with monkeypatch.context() as patch, pytest.raises(Killed):
            patch.setattr(os, "replace", dying_replace)
            await Checking(work).on_commit("true")
        await work.unsaved.worktree.release()
        assert await state(work) == before


async def test_a_link_leads_no_file_out_of_the_checkout_or_into_it(github, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "file").write_text("private")
    async with working(github, tmp_path) as work:
        git_dir = work.root / ".git"
        work.write("folder/file", "work")
        aside = Savepoint(
            git_dir / "aside", work.unsaved.worktree.baseline.git, git_dir, ["folder/file"], ["folder/file"]
        )
        aside.begin()
        aside.hold()
        (work.root / "folder").symlink_to(outside)
        for step in (aside.hold, aside.put_back):
            with pytest.raises(NotADirectoryError):
                step()
        assert (outside / "file").read_text() == "private"


@pytest.mark.parametrize("path", ["../outside", ".git/config", "/outside"])
async def test_a_forged_note_moves_nothing_outside_the_work_tree(github, tmp_path, path):
    async with working(github, tmp_path) as work:
        git_dir, path = work.root / ".git", path.replace("/outside", f"{tmp_path}/outside") if path[0] == "/" else path
        aside = Savepoint(git_dir / "handbell-set-aside-0", work.unsaved.worktree.baseline.git, git_dir, [path], [])
        aside.begin()
        (aside.folder / "0").write_text("forged")
        await work.unsaved.worktree.release()
        assert (aside.folder / "0").exists()


@pytest.mark.parametrize(
    ("command", "is_change"),
    [
        ("touch app.py; git commit -q --allow-empty -m Nothing", False),
        ("git fetch -q origin other; git stash -q; git checkout -q FETCH_HEAD", False),
        ("touch cache", True),
        ("rm app.py", True),
        ("git stash -q; git checkout -qb mine; echo x > app.py; git commit -qam Mine", True),
    ],
)
async def test_what_counts_as_a_change_in_agent_mode(github, tmp_path, command, is_change):
    github.commit({"theirs.py": "x\n"}, "Theirs", branch="other")
    async with working(github, tmp_path, earlier="echo x >> README.md; touch early.log") as work:
        assert await work.run(command) == 0
        assert await has_changes(work.unsaved.worktree.baseline) == is_change


async def test_links_that_are_left_lead_no_change_outside(github, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    for name in ("early.log", "Cargo.lock"):
        (outside / name).touch()
    before = {file: file.stat().st_mtime_ns for file in outside.iterdir()}
    async with working(github, tmp_path, earlier="mkdir logs; touch early.log logs/early.log") as work:
        script = f"echo logs > .git/info/exclude; rm -r logs; ln -s {outside} logs; ln -sf logs/early.log ."
        await Checking(work).call(script)
        await work.run(f"mkdir .git/a.lock; rm -r .git/refs; ln -s {outside} .git/refs")
        await work.unsaved.worktree.release()
    assert {file: file.stat().st_mtime_ns for file in outside.iterdir()} == before


async def test_files_that_git_got_no_copy_of_outlast_a_deletion(github, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "COPIED_FILES", 1)
    async with working(github, tmp_path) as work:
        await work.run("mkdir many; for n in 1 2 3; do echo $n > many/$n; done; head -c 11000000 /dev/zero > large")
        before = await state(work)
        assert await Checking(work).call("git clean -fdq; echo other > large") == "It passed."
        assert await state(work) == before


async def test_a_change_that_cannot_be_undone_is_named(github, tmp_path):
    async with working(github, tmp_path) as work:
        await work.run("head -c 11000000 /dev/zero > large")
        assert "`large`, which handbell had no copy of" in await Checking(work).call("echo x >> large")


async def test_a_folder_may_take_the_place_of_a_file_whose_removal_is_staged(github, tmp_path):
    async with working(github, tmp_path) as work:
        await work.run("git rm -q app.py; mkdir app.py; echo x > app.py/a; touch test.py")
        before = await state(work)
        assert await Checking(work).passes("test -d app.py", "test.py") == (True, False)
        assert await state(work) == before


async def test_the_commit_that_is_checked_is_head(github, tmp_path):
    async with working(github, tmp_path) as work:
        await work.run("echo x > app.py; git commit -qam Edit; git tag edit; git reset -q HEAD~")
        before, checker = await state(work), Checking(work).checker
        commit = await checker.found.git("rev-parse", "edit")
        checked = await checker.run(Check("verify", "git status --porcelain; git rev-parse HEAD"), commit)
        assert (checked.result.output, await state(work)) == (commit, before)


async def test_what_a_check_changed_before_a_kill_is_undone(github, tmp_path, monkeypatch):
    def die(*_):
        raise Killed

    async with working(github, tmp_path, earlier="touch early.log") as work:
        await change_much(work)
        before = await state(work)
        with monkeypatch.context() as patch, pytest.raises(Killed):
            patch.setattr(Savepoint, "undo_check", die)
            patch.setattr(Savepoint, "put_back", die)
            await Checking(work).call("echo x >> app.py; rm new.py; git checkout -qb x; git commit -qam X; touch junk")
        await work.unsaved.worktree.release()
        assert await state(work) == before
