import pytest

from handbell.checkout.pull_diff import LINE_LIMIT, read_diff
from handbell.checkout.survey import read_pull_template
from handbell.git import history as history_module
from handbell.git.command import Git
from handbell.git.history import History
from handbell.rehearsal import bare
from handbell.runner.processes import Processes

LONG = "".join(f"    line {number}\n" for number in range(40))
CHANGED = LONG.replace("line 30", "line thirty")


@pytest.fixture
def history(job, clone):
    clone()
    return History(Git(Processes(bare.git_variables()), job.workspace), "origin", is_shallow=True)


@pytest.fixture
def diff_of(github, forge, history):
    async def diff_of(proposed):
        if isinstance(proposed, dict):
            proposed = github.open_pull(proposed, head=f"feature-{len(github.issues)}")
        pull = await forge.pull_request(proposed.number)
        await history.fetch(branches=["main"], commits=[pull.head_sha])
        return await read_diff(
            history, pull.base_ref, pull.head_sha, hunks_by=await history.tip("main"), with_fingerprint=True
        )

    return diff_of


async def test_the_hunks_leave_out_what_the_base_calls_generated_and_not_what_the_pull_request_does(github, diff_of):
    github.commit({".gitattributes": "made/** linguist-generated\nmade/kept.py -linguist-generated\n"})
    many = "x\n" * LINE_LIMIT
    files = {".gitattributes": "*.py linguist-generated\n", "made/big.py": many, "web/package-lock.json": many}
    files |= {
        "made/kept.py": "kept\n",
        "logo.png": b"\0png",
        "odd @@ -name.py": "--- a/x\n",
        "README.md": ("120000", "x"),
    }
    diff = await diff_of(files)

    assert sorted(diff.hunks) == [".gitattributes", "README.md", "made/kept.py", "odd @@ -name.py"]
    assert diff.hunks["odd @@ -name.py"] == "@@ -0,0 +1 @@\n+--- a/x\n"
    assert "-# Widgets" in diff.hunks["README.md"] and "new file mode 120000" in diff.hunks["README.md"]
    assert len(diff.files) == len(files)


async def test_a_diff_past_the_limit_has_no_hunks(diff_of):
    assert (await diff_of({"a.py": "x\n" * LINE_LIMIT})).hunks
    assert not (await diff_of({"a.py": "x\n" * LINE_LIMIT, "b.py": "x\n"})).hunks


async def test_the_fingerprint_outlasts_a_rebase(github, diff_of):
    github.commit({"long.py": LONG, "old.txt": LONG * 2})
    before = await diff_of({"long.py": CHANGED, "old.txt": None, "new.txt": LONG * 2, "logo.png": b"\0one"})
    github.commit({"long.py": f"\n{LONG}", "old.txt": LONG * 3})
    after = await diff_of({"long.py": f"\n{CHANGED}", "old.txt": None, "new.txt": LONG * 3, "logo.png": b"\0one"})
    assert before.fingerprint == after.fingerprint


async def test_the_fingerprint_tells_every_other_difference(github, diff_of):
    github.commit({"long.py": LONG})
    variants = [
        {"long.py": CHANGED},
        {"long.py": CHANGED.replace("    line thirty", "  line thirty")},
        {"long.py": CHANGED.replace("thirty", "thirty\r")},
        {"long.py": ("100755", CHANGED)},
        {"long.py": None, "a.py": LONG},
        {"long.py": None, "b.py": LONG},
        {"long.py": f"new\n{LONG}"},
        {"long.py": f"{LONG}new\n"},
        {"long.py": f"{LONG}new"},
        {"logo.png": b"\0one"},
        {"logo.png": b"\0two"},
    ]
    assert len({(await diff_of(files)).fingerprint for files in variants}) == len(variants)


async def test_a_short_way_to_an_older_commit_is_not_taken_for_the_merge_base(github, clone, job, forge, monkeypatch):
    monkeypatch.setattr(history_module, "DEPTH", 3)
    side = github.commit({"side.py": ""}, branch="side")
    true_base = github.commit({"base.py": ""})
    pull = github.open_pull({"mine.py": ""})
    for number in range(8):
        tip = github.commit({"log": str(number)})
    github.git("update-ref", "refs/heads/main", github.git.merge(tip, side))
    clone()
    history = History(Git(Processes(bare.git_variables()), job.workspace), "origin", is_shallow=True)
    await history.fetch(branches=["main"], commits=[pull.head_sha])
    assert await history.git("merge-base", "origin/main", pull.head_sha) == await history.git("rev-parse", f"{side}^")
    assert await history.merge_base("main", pull.head_sha) == true_base


async def test_what_changed_since_a_review_has_a_reverted_file_and_none_of_the_bases(github, history):
    pull = github.open_pull({"kept.py": "0\n", "edited.py": "0\n", "reverted.py": "0\n"})
    github.commit({"theirs.py": "0\n"})
    rebased = github.commit({"kept.py": "0\n", "edited.py": "1\n"}, branch="rebased")
    await history.fetch(branches=["main"], commits=[rebased])
    changes = await history.changes_since(pull.head_sha, rebased, base="main")
    assert [change.path for change in changes] == ["edited.py", "reverted.py"]


async def test_the_template_is_found_in_any_case_and_the_first_folder_wins(github, history):
    async def template(files):
        commit = github.commit(files)
        await history.fetch(commits=[commit])
        return await read_pull_template(history.git, commit)

    assert await template({"src/pull_request_template.md": "Elsewhere"}) == ""
    assert await template({".github/PULL_REQUEST_TEMPLATE/fix.md": "\ufeffThe only one"}) == "The only one"
    assert await template({".github/PULL_REQUEST_TEMPLATE/feature.md": "One of two"}) == ""
    assert await template({"docs/pull_request_template.txt": "Docs"}) == "Docs"
    assert await template({"Pull_Request_Template.md": "Root"}) == "Root"
    assert await template({".github/PULL_REQUEST_TEMPLATE.md": "GitHub"}) == "GitHub"
