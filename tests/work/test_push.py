"""Saving the work while its branch changes, or while the forge fails."""

import math
from functools import partial

import pytest
from working import files_on, published, working

COMMIT = "git add -A && git commit -m Change"


@pytest.fixture
def start(github, tmp_path):
    return partial(working, github, tmp_path)


@pytest.mark.parametrize("failing", [r"GET .*/pulls/\d+$", "POST .*/git-upload-pack"], ids=["the API", "the fetch"])
async def test_a_dropped_commit_does_not_come_back_because_a_request_failed(start, github, failing):
    pull = github.open_pull({"new.py": "1\n"})
    clean = pull.head_sha
    github.push(pull, {"leak.txt": "dropped\n"})
    async with start(on=pull) as work:
        work.write("README.md", "unfinished\n")
        github.git("update-ref", "refs/heads/feature", clean)
        github.follow_branches()
        fault = github.fail(failing, 403, times=math.inf)
        saved = await work.save(finished=False)
    assert fault.matches and "dropped" not in published(github) + saved.patch
    assert "+unfinished" in published(github) + saved.patch


async def test_a_branch_that_was_deleted_is_not_made_again(start, github):
    async with start(on=github.open_pull({"new.py": "1\n"})) as work:
        work.write("new.py", "2\n")
        await work.run(COMMIT)
        github.git("update-ref", "-d", "refs/heads/feature")
        github.fail(r"GET .*/pulls/\d+$", 403)
        saved = await work.save()
    [side] = saved.status.delivered.side_branches
    assert set(github.git.refs()) == {"main", side.name} and github.git.read(side.name, "new.py") == "2\n"
    assert "`feature` was deleted during the run" in saved.comment


async def test_a_merge_is_not_flattened_to_fit_a_branch_that_moved(start, github):
    pull = github.open_pull({"new.py": "1\n"})
    github.commit({"base.py": ""})
    async with start(on=pull) as work:
        assert await work.run("git merge --no-edit origin/main") == 0
        github.push(pull, {"theirs.py": ""})
        saved = await work.save()
    [side] = saved.status.delivered.side_branches
    assert "base.py" in files_on(github, side.name) - files_on(github, "feature") and "holds a merge" in saved.comment


async def test_work_that_no_branch_name_is_free_for_is_a_patch(start, github):
    async with start() as work:
        work.write("app.py", "changed\n")
        github.commit({"other.py": ""}, branch="claude")
        saved = await work.save()
    assert "+changed" in saved.patch and "choose another `branch_prefix`" in saved.comment


async def test_api_commits_keep_the_agents_commits_apart(start, github):
    async with start(commits_by_api=True) as work:
        await work.run("echo 1 > app.py; git commit -am One; git rm README.md; git commit -m Two")
        saved = await work.save()
    assert github.git("log", "--format=%s", f"main..{work.branch}").split() == ["Two", "One"]
    assert files_on(github, work.branch) == {"app.py"} and not saved.patch and not github.seen("receive-pack")


async def test_the_lock_of_a_git_that_was_killed_holds_nothing_up(start, github):
    async with start() as work:
        work.write("app.py", "changed\n")
        await work.run("touch .git/index.lock .git/HEAD.lock")
        saved = await work.save(finished=False)
    assert github.git.read(work.branch, "app.py") == "changed\n" and not saved.failures


async def test_work_that_cannot_be_collected_stays_in_the_checkout(start, github):
    async with start() as work:
        work.write("app.py", "changed\n")
        (work.root / ".git/index").write_text("damaged")
        saved = await work.save()
    assert saved.status.only_in_checkout and saved.failures[0].cause.startswith("Collecting what was not committed")
    assert (work.root / "app.py").read_text() == "changed\n" and not github.writes


async def test_a_rebase_does_not_destroy_edits_that_could_not_be_collected(start, github):
    pull = github.open_pull({"new.py": "1\n"})
    async with start(on=pull) as work:
        work.write("new.py", "committed\n")
        await work.run(COMMIT)
        work.write("README.md", "uncommitted\n")
        await work.run("git config filter.x.required true; git config filter.x.clean false")
        await work.run("git config filter.x.smudge cat")
        await work.run("mkdir -p .git/info; echo 'README.md filter=x' > .git/info/attributes")
        github.push(pull, {"theirs.py": ""})
        await work.save()
    assert "+committed" in published(github) and (work.root / "README.md").read_text() == "uncommitted\n"
