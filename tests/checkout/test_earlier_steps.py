"""An earlier step's change to a file that the agent changed too is never published, and the agent's is never lost."""

import sys

import pytest
from working import files_on, published, working


async def test_the_two_changes_are_told_apart_or_the_file_is_named(github, tmp_path):
    github.commit({"same.ini": "key=\n", "logo.bin": b"\0one", "run.sh": "true\n", "gone.txt": "old\n"})
    earlier = r"""echo key=EARLIER > same.ini; printf '\0EARLIER' > logo.bin; chmod +x run.sh
        echo EARLIER >> gone.txt; echo EARLIER > staged.txt; git add staged.txt; echo EARLIER > untracked.txt"""
    async with working(github, tmp_path, earlier=earlier) as work:
        work.write("same.ini", "key=EARLIER,mine\n")
        work.write("logo.bin", b"\0EARLIER and mine")
        work.write("run.sh", "false\n")
        for name in ("staged.txt", "untracked.txt"):
            work.write(name, "EARLIER\nmine\n")
        await work.run("rm gone.txt; git add untracked.txt")
        saved = await work.save()
    assert "EARLIER" not in published(github) + saved.comment
    assert set(saved.named) == {"same.ini", "logo.bin", "staged.txt", "untracked.txt"}
    assert "gone.txt" not in files_on(github, work.branch) and github.git.read(work.branch, "run.sh") == "false\n"
    assert github.git("ls-tree", work.branch, "run.sh").startswith("100644")


async def test_a_change_that_the_agent_committed_itself_is_not_taken_back(github, tmp_path):
    async with working(github, tmp_path, earlier="echo generated >> README.md") as work:
        await work.run("git commit -am Generated")
        work.write("README.md", "# Gadgets\ngenerated\n")
        await work.save()
    assert github.git.read(work.branch, "README.md") == "# Gadgets\ngenerated\n"


LEFT = {".env": 0o600, "login.json": 0o644, "deps/lib/key.txt": 0o600}
LEAVE = """mkdir -p deps/lib; for f in .env login.json deps/lib/key.txt; do echo EARLIER $f > $f; done
    chmod 600 .env deps/lib/key.txt; chmod 700 deps; ln -s app.py link"""
COMMIT = "git commit -qm Change"


@pytest.mark.parametrize("finished", [True, pytest.param(False, marks=pytest.mark.sweep)])
@pytest.mark.parametrize(
    "command",
    [
        f"git add -A; {COMMIT}",
        f"git add -Af; {COMMIT}",
        f"echo '!*' > .gitignore; git add -A; {COMMIT}",
        f"git add app.py; git add -f .env login.json; {COMMIT}; git switch -d HEAD^",
        "git stash -u",
        "git stash --all",
        "git stash --all; git stash pop; git add -f .env login.json",
        f"git stash --all; git stash pop; git add -f .; {COMMIT}",
        f"git add -f .; {COMMIT}; git switch main",
        f"mv deps vendor; mv login.json moved.json; git add -A; {COMMIT}",
        "git commit -qam Change; git stash --all; git stash drop",
        "git clean -fdx",
    ],
)
async def test_their_files_are_on_no_branch_and_stay_as_they_were(github, tmp_path, command, finished):
    github.commit({".gitignore": ".env\ndeps/\n"})
    async with working(github, tmp_path, earlier=LEAVE) as work:
        work.write("app.py", "changed\n")
        assert await work.run(command) == 0
        saved = await work.save(finished=finished)
    assert "+changed" in published(github) and "EARLIER" not in published(github) + saved.comment
    found = {name: ((work.root / name).read_text(), (work.root / name).stat().st_mode & 0o777) for name in LEFT}
    assert found == {name: (f"EARLIER {name}\n", mode) for name, mode in LEFT.items()}
    assert (work.root / "deps").stat().st_mode & 0o777 == 0o700 and (work.root / "link").is_symlink()


@pytest.mark.parametrize("command", ["git stash --all", f"git add -f .; {COMMIT}; git switch main"])
async def test_a_folder_that_is_too_large_to_copy_is_on_no_branch_and_comes_back_from_git(github, tmp_path, command):
    github.commit({".gitignore": "deps/\n"})
    async with working(github, tmp_path, earlier="mkdir deps; cd deps; echo EARLIER | tee $(seq 101)") as work:
        assert not work.unsaved.worktree.backup.copies
        work.write("app.py", "changed\n")
        assert await work.run(command) == 0
        await work.save()
    assert "+changed" in published(github) and "EARLIER" not in published(github)
    assert len(list((work.root / "deps").iterdir())) == 101


async def test_content_that_is_no_secret_may_be_committed_under_another_name(github, tmp_path):
    async with working(github, tmp_path, earlier="cp README.md notes.md; echo {} > state.json") as work:
        await work.run(f"cp README.md index.md; echo {{}} > empty.json; git add -A; {COMMIT}")
        await work.save()
    assert files_on(github, work.branch) == {"README.md", "app.py", "index.md", "empty.json"}


@pytest.mark.skipif(sys.platform == "win32", reason="it refuses such names")
async def test_git_passes_by_a_name_that_ends_in_a_carriage_return_and_no_other(github, tmp_path):
    async with working(github, tmp_path, earlier=r"echo x > $(printf 'Icon\r')") as work:
        assert await work.run('touch Icons; test "$(git status --short)" = "?? Icons"') == 0


async def test_their_files_are_not_copied_into_gits_objects(github, tmp_path):
    async with working(github, tmp_path, earlier=LEAVE) as work:
        assert await work.run("git cat-file --batch-all-objects --batch | grep -q EARLIER") == 1


async def test_git_sees_their_files_again_afterwards(github, tmp_path):
    async with working(github, tmp_path, earlier="echo x > login.json") as work:
        assert await work.run("git check-ignore login.json") == 0
        await work.save()
        assert await work.run("git check-ignore login.json") == 1


async def test_one_that_the_agent_changed_and_added_by_force_is_its_own(github, tmp_path):
    async with working(github, tmp_path, earlier="echo old > app.lock") as work:
        await work.run(f"echo new > app.lock; git add -f app.lock; {COMMIT}")
        await work.save()
    assert github.git.read(work.branch, "app.lock") == "new\n"


async def test_a_forks_file_in_one_of_their_folders_is_not_left_for_later_steps(github, tmp_path):
    github.commit({".gitignore": "deps/\n"})
    pull = github.open_pull({"deps/planted": "theirs\n", "deps/1": "theirs\n"}, fork="mallory/widgets")
    async with working(github, tmp_path, on=pull, earlier="mkdir deps; cd deps; echo ours | tee $(seq 101)") as work:
        await work.save()
    assert {file.read_text() for file in (work.root / "deps").iterdir()} == {"ours\n"}
    assert (work.root / "deps/1").exists()


@pytest.mark.parametrize(("theirs", "ours"), [("deps", "deps/lib/150"), ("deps/lib", "deps/lib/150"), ("a/b", "a")])
@pytest.mark.parametrize("ignored", ["deps/", "nothing"])
async def test_what_is_in_the_way_of_a_pull_requests_file_comes_back_whatever_its_size(
    github, tmp_path, theirs, ours, ignored
):
    earlier = f"""mkdir -p .git/info deps/lib; echo {ignored} >> .git/info/exclude; echo EARLIER > a
        for number in $(seq 600); do echo EARLIER > deps/lib/$number; done"""
    async with working(github, tmp_path, on=github.open_pull({theirs: "theirs\n"}), earlier=earlier) as work:
        assert (work.root / theirs).read_text() == "theirs\n"
        await work.save()
    assert (work.root / ours).read_text() == "EARLIER\n" and len([*(work.root / "deps/lib").iterdir()]) == 600
