"""An earlier step's change to a file that the agent changed too is never published, and the agent's is never lost."""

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


LEFT = {".env": 0o600, "login.json": 0o644, "deps/lib/key.txt": 0o644}
LEAVE = "mkdir -p deps/lib; for f in .env login.json deps/lib/key.txt; do echo EARLIER $f > $f; done; chmod 600 .env"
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
