"""Whatever the agent does, each part of its work is on a branch, in a patch or named, and nothing else is published."""

import asyncio
import tempfile
from pathlib import Path

from fakes import FakeGitHub
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from working import published, shell, working

TRACKED = ("a.py", "b.py", "docs/c.md")
NAMES = (*TRACKED, "new.py", "docs/new.md", "build/ignored.py", "left.txt")
EARLIER = (
    "echo EARLIER >> a.py",
    "sed -i '1s/.*/EARLIER/' b.py",
    "seq -f EARLIER%g 20 > left.txt",
    "mkdir -p build; echo EARLIER > build/key.txt",
    "rm docs/c.md",
)
name = st.sampled_from(NAMES)
steps = st.one_of(
    st.tuples(st.sampled_from(("edit", "edit", "command", "commit", "remove")), name),
    st.tuples(st.just("move"), name, st.sampled_from(("moved.py", "docs/moved.md"))),
    st.tuples(st.sampled_from(("git stash", "git stash -u", "git stash -a", "git stash pop", "git add -A"))),
    st.tuples(st.just("git clean -fdx")),
    st.tuples(st.sampled_from(("switch", "back", "commit all", "work tree", "token", "unreadable"))),
)


async def take(step, work, mark):
    match step:
        case "edit", path:
            file = work.root / path
            work.write(path, f"{file.read_text() if file.exists() else ''}{mark}\n")
        case "command", path:
            await work.run(f"mkdir -p docs build; echo {mark} >> {path}")
        case "commit", path:  # what the agent commits of an earlier step's is its own decision, and not tried here
            await work.run(f"! grep -qs EARLIER {path} || exit 0; git add {path}; git commit -m {mark}-message {path}")
        case "remove", path:
            await work.run(f"rm {path}")
        case "move", old, new:
            # An earlier step's file that the agent has changed and renamed is the agent's own.
            is_both = f"grep -qs EARLIER {old} && grep -qs MARK {old} && ! git cat-file -e HEAD:{old}"
            await work.run(f"if {is_both}; then exit; fi; mkdir -p docs; mv {old} {new}")
        case ("commit all",):  # by force, but for what the agent has made its own
            await work.run(f"""
                git add -Af; git reset -q -- {" ".join(TRACKED)} $(git grep --cached -l --all-match -e EARLIER -e MARK)
                git reset -q -- moved.py docs/moved.md; git commit -m {mark}-message
            """)
        case ("work tree",):
            await work.run(f"git worktree add -d ../tree-{mark}; echo {mark} >> ../tree-{mark}/.gitignore")
        case ("token",):
            work.write(f"example-{mark}.py", f"ghp_{'x1Y2' * 9}\n{mark}\n")
        case ("unreadable",):
            await work.run("echo x > locked; chmod 0 locked")
        case ("switch",):
            await work.run(f"git switch -c other-{mark}")
        case ("back",):
            await work.run(f"git switch {work.branch}")
        case (command,):
            await work.run(command)


def surviving(work, mark):
    """The paths that hold a mark: on disk, at the end of a branch, or in a stash."""
    script = f"""
        grep -rlx {mark} . --exclude-dir=.git | cut -c3- > .git/found
        grep -slx {mark} ../tree-*/.gitignore >> .git/found || true
        for commit in $(git rev-list --no-walk --branches) $(git rev-list -g refs/stash --); do
            for tree in $commit $(git log -1 --format=%P $commit | cut -sd' ' -f3); do
                git grep -l '^{mark}$' $tree | cut -d: -f2 >> .git/found
            done
        done
    """
    shell(script, work.root, work.env)
    return set((work.root / ".git/found").read_text().split())


async def try_out(folder, earlier, sequence, on_pull, finished):
    with FakeGitHub(folder / "github") as github:
        files = {path: "".join(f"{path} line {number}\n" for number in range(8)) for path in TRACKED}
        github.commit(files | {".gitignore": "build/\n"})
        pull = github.open_pull({"theirs.py": "theirs\n"}) if on_pull else None
        async with working(github, folder / "runner", on=pull, earlier="\n".join(earlier)) as work:
            marks = [f"MARK{index}X" for index in range(len(sequence))]
            for step, mark in zip(sequence, marks, strict=True):
                await take(step, work, mark)
            places = {mark: surviving(work, mark) for mark in marks}
            saved = await work.save(finished=finished)

        assert saved.failures == []
        out = published(github) + saved.patch
        assert "EARLIER" not in out
        if EARLIER[2] in earlier and not any("left.txt" in step for step in sequence):
            assert (work.root / "left.txt").read_text().count("EARLIER") == 20
        for mark, paths in places.items():
            is_litter = all(path.startswith("build/") for path in paths) and sequence[marks.index(mark)][0] == "command"
            assert not paths or is_litter or f"+{mark}\n" in out or any(f"`{path}`" in saved.comment for path in paths)
        for side in saved.status.delivered.side_branches:
            assert side.name in saved.comment and side.name in github.git.refs()


@settings(max_examples=settings().max_examples // 5, phases=[Phase.generate])  # shrinking would take minutes
@given(
    st.lists(st.sampled_from(EARLIER), unique=True),
    st.lists(steps, min_size=3, max_size=10),
    st.booleans(),
    st.booleans(),
)
def test_every_part_of_the_work_is_accounted_for(earlier, sequence, on_pull, finished):
    with tempfile.TemporaryDirectory() as folder:
        for part in ("github", "runner"):
            Path(folder, part).mkdir()
        asyncio.run(try_out(Path(folder).resolve(), earlier, sequence, on_pull, finished))
