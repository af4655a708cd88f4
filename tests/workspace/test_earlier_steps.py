"""An earlier step's change to a file that the agent changed too is never published, and the agent's is never lost."""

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
