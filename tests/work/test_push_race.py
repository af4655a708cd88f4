"""A branch that moves between git's own look at it and the server's update."""

import pytest
from working import files_on, working

from handbell.git.command import Git, GitError


@pytest.mark.parametrize(
    "reason",
    ["cannot lock ref 'refs/heads/feature': is at 1111111 but expected 2222222", "incorrect old value provided"],
    ids=["GitHub", "git 2.51"],
)
async def test_the_work_goes_on_top_however_the_server_words_its_refusal(github, tmp_path, monkeypatch, reason):
    pull, remote = github.open_pull({"new.py": "1\n"}), Git.remote

    async def lose_the_race(git, *args):
        if args[0] != "push":
            return await remote(git, *args)
        monkeypatch.setattr(Git, "remote", remote)
        github.push(pull, {"theirs.py": "1\n"})
        raise GitError("push", f" ! [remote rejected] HEAD -> feature ({reason})\n")

    async with working(github, tmp_path, on=pull) as work:
        work.write("new.py", "2\n")
        await work.run("git commit -am Change")
        monkeypatch.setattr(Git, "remote", lose_the_race)
        await work.save()
    assert github.git.read("feature", "new.py") == "2\n" and "theirs.py" in files_on(github, "feature")
