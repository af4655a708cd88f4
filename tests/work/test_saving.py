"""Where each kind of work ends, and what the comment says of it."""

import asyncio
import os
import shutil
import sys
from functools import partial

import pytest
from working import SECRET, files_on, published, shell, working

TOKEN = "ghp_" + "x1Y2" * 9
COMMIT = "git add -A && git commit -m Change"
REFUSING_HOOK = "mkdir -p .git/hooks; printf '#!/bin/sh\\nexit 1' > .git/hooks/{0}; chmod +x .git/hooks/{0}"


@pytest.fixture
def start(github, tmp_path):
    return partial(working, github, tmp_path)


def applied(work, saved):
    blocks = "".join(part.partition("```\n")[0] for part in saved.comment.split("```diff\n")[1:])
    (work.root / ".git/patch").write_bytes(blocks.encode())
    return shell("git clean -fdxq; git apply .git/patch", work.root, work.env) == 0


async def test_a_file_that_was_rewritten_and_moved_arrives_and_litter_is_named(start, github):
    async with start() as work:
        work.write("app.py", "nothing like before\n")
        await work.run("mv app.py maths.py; echo x > test.log")
        saved = await work.save()
    assert files_on(github, work.branch) == {"README.md", "maths.py"}
    assert saved.named == {"test.log": "uncommitted"}
    assert saved.comment.startswith("**Done**") and "handbell's own" in saved.comment


async def test_a_moved_file_arrives_when_something_else_takes_its_place(start, github):
    async with start() as work:
        work.write("app.py", "edited\n")
        await work.run("mv app.py core.py; mv README.md index.md; ln -s index.md README.md")
        work.write("app.py", "from core import *\n")
        await work.save()
    assert files_on(github, work.branch) == {"README.md", "app.py", "core.py", "index.md"}


async def test_an_earlier_steps_line_stays_out_of_a_file_that_the_agent_edited_and_moved(start, github):
    github.commit({"settings.ini": "key=\nretries=1\nname=widgets\nmode=fast\n"})
    async with start(earlier="sed -i s/key=/key=theirs/ settings.ini") as work:
        work.write("settings.ini", "key=theirs\nretries=5\nname=widgets\nmode=fast\n")
        await work.run("mv settings.ini app.ini")
        await work.save()
    assert github.git.read(work.branch, "app.ini") == "key=\nretries=5\nname=widgets\nmode=fast\n"
    assert "key=theirs" in (work.root / "settings.ini").read_text()


async def test_what_earlier_steps_left_is_not_published_under_another_name_or_once_it_is_not_ignored(start, github):
    github.commit({".gitignore": ".env\n"})
    async with start(earlier="echo secret-1 > .env; echo secret-2 > a.json; echo secret-3 > b.json") as work:
        work.write(".gitignore", "*.log\n")
        await work.run("mv a.json c.json; cp b.json d.json; git add -A")
        await work.save(finished=False)
    assert files_on(github, work.branch) == {".gitignore", "README.md", "app.py"}


@pytest.mark.parametrize("command", ["git add app.py && git commit -m x | tail", "git commit -qam x"])
async def test_what_a_commit_hook_refused_is_named_until_it_is_changed(start, github, command):
    async with start(earlier=REFUSING_HOOK.format("pre-commit")) as work:
        work.write("app.py", "refused\n")
        work.write("README.md", "refused too\n")
        await work.run(f"git add README.md; {command}")
        work.write("README.md", "mended\n")
        saved = await work.save()
    assert "refused" not in published(github) + saved.patch and "mended" in published(github)
    assert saved.named == {"app.py": "hook"} and saved.comment.startswith("**Pushed in part**")


async def test_what_a_commit_hook_refused_stays_out_when_it_is_unstaged_and_moved(start, github):
    async with start(earlier=REFUSING_HOOK.format("pre-commit")) as work:
        work.write("db.cfg", "refused\n")
        await work.run("git add -A; git commit -m x || git reset")
        await work.run("mv db.cfg other.cfg")
        saved = await work.save()
    assert "refused" not in published(github) and saved.named == {"other.cfg": "hook"}


async def test_a_file_that_an_earlier_step_deleted_can_be_written_again(start, github):
    async with start(earlier="rm app.py") as work:
        await work.run("git commit -am Remove")
        work.write("app.py", "again\n")
        await work.save()
    assert github.git.read(work.branch, "app.py") == "again\n"


async def test_installed_packages_crowd_out_neither_a_move_nor_a_generated_file(start, github):
    async with start() as work:
        await work.run("mv app.py maths.py; echo x > made.sql; mkdir venv; cd venv; seq 1001 | xargs touch")
        saved = await work.save(finished=False)
    assert files_on(github, work.branch) == {"README.md", "maths.py", "made.sql"}
    assert len(saved.named) == 1001


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
async def test_a_file_name_that_is_not_utf_8_is_shown_as_git_shows_it(start):
    async with start() as work:
        await work.run(r"echo x > $(printf 'caf\351.txt')")
        saved = await work.save()
    assert r"`caf\351.txt`" in saved.comment


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
async def test_an_api_commit_does_not_rename_a_file_whose_name_is_not_utf_8(start, github):
    async with start(commits_by_api=True) as work:
        await work.run(r"echo x > $(printf 'caf\351.txt')")
        saved = await work.save(finished=False)
        assert applied(work, saved)
    assert list(github.git.refs()) == ["main"] and "only file names in UTF-8" in saved.failures[0].cause


async def test_the_whole_work_comes_before_a_rebase_that_was_left_half_done(start, github):
    async with start(on=github.open_pull({"app.py": "theirs\n"})) as work:
        await work.run("git switch -d HEAD^; echo base > app.py; git commit -am Base; git tag base; git switch -")
        work.write("notes.md", "A note\n")
        await work.run(f"{COMMIT}; git rebase base")
        saved = await work.save(finished=False)
    whole, half = saved.status.delivered.side_branches
    assert "notes.md" in files_on(github, whole.name) - files_on(github, half.name)


async def test_a_push_that_the_token_may_not_make_is_explained_without_gits_words(start, github):
    async with start() as work:
        work.write("app.py", "new\n")
        github.fail("GET .*/info/refs", 403, times=9)
        saved = await work.save()
    assert "failed. The server answered with status 403. Add `contents: write`" in saved.comment


async def test_a_command_that_fails_before_its_commit_is_no_refusal_of_the_hooks(start, github):
    async with start(earlier=REFUSING_HOOK.format("pre-commit")) as work:
        work.write("app.py", "kept\n")
        await work.run("false && git commit -am x")
        await work.save()
    assert "kept" in published(github)


async def test_a_push_that_a_hook_refused_is_not_made_in_the_agents_stead(start, github):
    async with start(earlier=REFUSING_HOOK.format("pre-push")) as work:
        work.write("app.py", "changed\n")
        await work.run(f"{COMMIT}; git push origin HEAD")
        saved = await work.save()
    assert list(github.git.refs()) == ["main"] and "+changed" in saved.patch and "pre-push hook" in saved.comment


async def test_a_new_token_stays_out_of_handbells_commit_and_an_old_one_does_not_matter(start, github):
    github.commit({"fixture.py": f"{TOKEN}\n"})
    async with start() as work:
        work.write("fixture.py", f"{TOKEN}\nmore\n")
        work.write("new.env", f"{TOKEN[:-1]}z\n")
        saved = await work.save()
    assert saved.named == {"new.env": "token"} and "more" in published(github)
    assert "+[REDACTED_GITHUB_TOKEN]" in saved.patch and TOKEN[:-1] not in saved.comment


async def test_commits_are_pushed_without_the_files_that_hold_a_credential(start, github):
    async with start() as work:
        work.write("mended.ini", SECRET)
        work.write("local.ini", f"other=private\n{SECRET}")
        work.write("app.py", "changed\n")
        await work.run(COMMIT)
        work.write("mended.ini", "clean\n")
        await work.run("git commit -am Mend")
        saved = await work.save()
    assert files_on(github, work.branch) == {"README.md", "app.py", "mended.ini"}
    assert github.git("log", "--format=%s", f"main..{work.branch}").split() == ["Mend", "Change"]
    assert list(saved.named) == ["local.ini"] and "private" not in saved.comment and SECRET not in published(github)


async def test_a_protected_file_comes_as_a_patch_with_the_other_half_of_its_rename(start, github):
    async with start(policy={"protected_paths": "deploy/"}) as work:
        work.write("README.md", "changed\n")
        await work.run(f"mkdir deploy; git mv app.py deploy/app.py; {COMMIT}")
        saved = await work.save()
    assert files_on(github, work.branch) == {"README.md", "app.py"} and "changed" in published(github)
    assert "rename to deploy/app.py" in saved.patch and "protected_paths" in saved.comment


@pytest.mark.parametrize("finished", [True, False])
async def test_a_commit_that_the_author_dropped_comes_back_on_no_branch(start, github, finished):
    pull = github.open_pull({"new.py": "1\n"})
    clean = pull.head_sha
    github.push(pull, {"leak.txt": "dropped\n"})
    async with start(on=pull) as work:
        work.write("app.py", "committed\n")
        await work.run(COMMIT)
        work.write("README.md", "uncommitted\n")
        github.git("update-ref", "refs/heads/feature", clean)
        github.follow_branches()
        await work.save(finished=finished)
    assert "+committed" in published(github) and "+uncommitted" in published(github)
    assert "dropped" not in published(github)


async def test_work_that_conflicts_with_a_force_push_is_a_patch_with_the_true_reason(start, github):
    pull = github.open_pull({"new.py": "1\n"})
    async with start(on=pull) as work:
        work.write("new.py", "2\n")
        await work.run(COMMIT)
        github.git("update-ref", "refs/heads/feature", "main")
        github.follow_branches()
        saved = await work.save()
    assert set(github.git.refs()) == {"main", "feature"} and "+2" in saved.patch and "force-pushed" in saved.comment


async def test_work_that_conflicts_goes_to_a_side_branch(start, github):
    pull = github.open_pull({"new.py": ""})
    async with start(on=pull) as work:
        work.write("app.py", "mine\n")
        await work.run(COMMIT)
        github.push(pull, {"app.py": "rewritten\n"})
        saved = await work.save()
    [side] = set(github.git.refs()) - {"main", "feature"}
    assert [github.git.read(branch, "app.py") for branch in ("feature", side)] == ["rewritten\n", "mine\n"]
    assert side in saved.comment


async def test_rewritten_history_goes_to_a_side_branch_with_the_true_reason(start, github):
    pull = github.open_pull({"new.py": "1\n"})
    async with start(on=pull) as work:
        await work.run("git commit --amend -m Reworded")
        saved = await work.save()
    assert github.git.find("feature") == pull.head_sha and "never forces" in saved.comment
    assert len(saved.status.delivered.side_branches) == 1


async def test_a_pull_request_that_was_closed_meanwhile_gets_no_commit(start, github):
    pull = github.open_pull({"new.py": "1\n"})
    async with start(on=pull) as work:
        work.write("new.py", "2\n")
        await work.run(COMMIT)
        pull.state = "closed"
        saved = await work.save()
    assert github.git.read("feature", "new.py") == "1\n" and "+2" in published(github)
    assert "closed during the run" in saved.comment and "/compare/main..." in saved.comment


async def test_conflict_markers_are_announced_and_kept_off_the_authors_branch(start, github):
    pull = github.open_pull({"app.py": "theirs\n"})
    github.commit({"app.py": "ours\n"})
    async with start(on=pull) as work:
        assert await work.run(f"git merge origin/main || {{ {COMMIT}; }}") == 0
        saved = await work.save()
    assert github.git.read("feature", "app.py") == "theirs\n" and "conflict markers in `app.py`" in saved.comment


async def test_conflict_markers_are_found_on_a_branch_that_the_agent_has_left(start, github):
    async with start(on=github.open_pull({"app.py": "theirs\n"})) as work:
        work.write("app.py", "<<<<<<< HEAD\nours\n=======\ntheirs\n>>>>>>> main\n")
        await work.run(f"{COMMIT}; git switch -d HEAD^")
        saved = await work.save()
    assert github.git.read(work.branch, "app.py") == "theirs\n" and "conflict markers in `app.py`" in saved.comment


async def test_a_fetched_commit_is_nobodys_work(start, github):
    pull = github.open_pull({"new.py": "1\n"}, fork="bob/widgets")
    async with start() as work:
        assert await work.run(f"git fetch origin pull/{pull.number}/head:look; git switch look") == 0
        saved = await work.save()
    assert list(github.git.refs()) == ["main"] and saved.comment.startswith("**No changes**")


async def test_a_patch_applies_with_binary_latin_1_and_ignored_files(start, github):
    github.commit({"old.txt": b"caf\xe9\n", "logo.png": b"\x89PNG\0\1", ".gitignore": "lib/\n"})
    github.git.refuse_pushes("Protected")
    wanted = {"old.txt": b"caf\xe9 cr\xe8me\n", "logo.png": b"\x89PNG\0\2", "lib/\xfc.js": b"1\r\n2"}
    async with start() as work:
        for path, content in wanted.items():
            work.write(path, content)
        saved = await work.save()
    assert applied(work, saved) and {path: (work.root / path).read_bytes() for path in wanted} == wanted
    assert "The server said: `" in saved.comment and "remote:" not in saved.comment


async def test_a_patch_that_is_cut_keeps_what_was_written_and_names_the_rest(start, github):
    github.commit({"a.lock": ""})
    github.git.refuse_pushes("Protected")
    async with start() as work:
        work.write("z.py", f"key = '{TOKEN}'\n")
        work.write("secret.bin", f"\0{TOKEN}")
        await work.run(f"seq 100000 200000 > a.lock; {COMMIT}")
        saved = await work.save()
    assert applied(work, saved) and (work.root / "z.py").exists() and TOKEN not in saved.comment
    assert "The patch lacks `secret.bin`, `a.lock`" in saved.comment
    assert "redacted from the patch of `z.py`" in saved.comment


async def test_a_commit_inside_a_submodule_is_a_patch_and_its_pointer_is_not_pushed(start, github):
    earlier = """git init -q ../gears; (cd ../gears; echo one > gear; git add gear; git commit -qm One)
        git -c protocol.file.allow=always submodule -q add "$PWD/../gears"
        git commit -qm Gears; git push -q origin main"""
    async with start(earlier=earlier) as work:
        work.write("gears/gear", "two\n")
        work.write("app.py", "changed\n")
        await work.run(f"git -C gears commit -am Two; {COMMIT}")
        saved = await work.save()
    assert github.git("diff", "--name-only", "main", work.branch) == "app.py"
    assert "+++ b/gears/gear" in saved.patch and "gears" in saved.named


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")
async def test_no_pointer_is_pushed_when_its_object_was_not(start, github):
    github.commit({".gitattributes": "*.art filter=lfs -text\n"})
    github.fail("POST .*/lfs/", 403, times=99)
    async with start(earlier="git lfs install --local") as work:
        work.write("icon.art", "picture")
        work.write("app.py", "changed\n")
        saved = await work.save()
    assert list(github.git.refs()) == ["main"] and "Git LFS failed" in saved.comment
    assert "+changed" in saved.patch and "lacks `icon.art`" in saved.comment


async def test_files_in_the_way_of_a_pull_requests_are_set_aside_and_put_back(start, github):
    github.commit({".gitignore": ".env\n"})
    pull = github.open_pull({"report.txt": "theirs\n", ".env": "theirs\n", "out/x": "theirs\n"})
    async with start(on=pull, earlier="echo mine | tee report.txt .env out") as work:
        assert (work.root / "report.txt").read_text() == "theirs\n"
        saved = await work.save()
    assert [(work.root / name).read_text() for name in ("report.txt", ".env", "out")] == ["mine\n"] * 3
    assert saved.comment.startswith("**No changes**")


async def test_a_tracked_file_that_git_cannot_read_is_named_and_the_rest_is_saved(start, github):
    async with start() as work:
        work.write("app.py", "uncommitted\n")
        await work.run("rm README.md; mkfifo README.md")
        saved = await work.save()
    assert "+uncommitted" in published(github) and saved.named == {"README.md": "unreadable"}


@pytest.mark.skipif(sys.platform == "win32", reason="files have no modes")
@pytest.mark.parametrize("closed", ["new/scratch.txt", "new/"])
async def test_a_new_file_that_cannot_be_read_is_named_and_the_rest_is_saved(start, github, closed, request):
    if os.geteuid() == 0 and "CANNOT_READ_ALL" not in os.environ:  # root can read any file, unless it gives that up
        again = ["setpriv", "--bounding-set=-dac_override,-dac_read_search", sys.executable, "-m", "pytest"]
        env = os.environ | {"CANNOT_READ_ALL": "1"}
        child = await asyncio.create_subprocess_exec(*again, request.node.nodeid, cwd=request.config.rootpath, env=env)
        assert await child.wait() == 0
        return
    async with start() as work:
        work.write("app.py", "uncommitted\n")
        await work.run(f"mkdir new; echo locked > new/scratch.txt; chmod 0 {closed}")
        saved = await work.save(finished=False)
        await work.run(f"chmod 700 {closed}")
    assert "+uncommitted" in published(github) and saved.named == {closed: "unreadable"}


async def test_commits_are_pushed_when_no_snapshot_can_be_made(start, github):
    async with start() as work:
        work.write("app.py", "committed\n")
        await work.run(COMMIT)
        work.write("README.md", "uncommitted\n")
        await work.run("git config filter.x.required true; git config filter.x.clean false")
        await work.run("mkdir -p .git/info; echo '* filter=x' > .git/info/attributes")
        saved = await work.save()
    assert "+committed" in published(github) and "what was not committed failed" in saved.comment
    assert (work.root / "README.md").read_text() == "uncommitted\n"


async def test_work_in_a_second_work_tree_goes_to_a_side_branch(start, github):
    async with start() as work:
        await work.run("git worktree add -d ../try; cd ../try; echo first > app.py; git commit -am Try")
        await work.run("echo second >> ../try/README.md; echo x > ../try/test.log")
        work.write("../try/new.py", "third\n")
        saved = await work.save()
    [side] = saved.status.delivered.side_branches
    assert all(f"+{line}" in github.git.diff("main", side.name) for line in ("first", "second", "third"))
    assert saved.named == {f"{work.root.parent}/try/test.log": "uncommitted"}


async def test_a_work_tree_that_did_not_survive_is_named(start):
    async with start() as work:
        await work.run("git worktree add -d ../try; rm -r ../try")
        saved = await work.save(finished=False)
    assert saved.named == {f"{work.root.parent}/try": "work tree"}


async def test_a_forged_work_tree_publishes_no_other_folder(start, github):
    async with start(earlier="git clone -q . ../other; echo PRIVATE >> ../other/app.py") as work:
        await work.run('git worktree add -d ../try; echo "$PWD/../other/.git" > .git/worktrees/try/gitdir')
        await work.save()
    assert "PRIVATE" not in published(github)


async def test_an_earlier_steps_work_tree_is_no_work(start, github):
    async with start(earlier="git worktree add -d ../theirs; echo PRIVATE >> ../theirs/app.py") as work:
        saved = await work.save()
    assert saved.comment.startswith("**No changes**")
