import asyncio

import pytest
from reviewing import SECRET, Run

from handbell.domain.earlier_files import EarlierFiles
from handbell.domain.ledger import Pushed, Refused, Withheld
from handbell.domain.policy import PushPolicy
from handbell.domain.tool import ToolError
from handbell.git import api_commits
from handbell.git.api_commits import ApiCommitter
from handbell.rehearsal import bare
from handbell.tools.file_ops import FileOps

LONG = "".join(f"line {number}\n" for number in range(30))
FILES = {"a.txt": "a\n", "b.txt": "b\n", "long.txt": LONG, "pkg/deep/c.txt": "c\n", "CLAUDE.md": "theirs\n"}


class Agent(Run):
    def start(self, branch, cwd):
        self.root, self.local = self.git.root, bare.LocalGit(self.git.root)
        self.committer = ApiCommitter(self.git, self.client, self.gate)
        more = {"ledger": self.ledger, "redact": self.redact}

        async def target():
            return branch

        return self.offer(FileOps(self.committer, self.git, target, cwd=self.root / cwd, **more).tools())

    def write(self, files):
        for path, text in files.items():
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.root / path).write_text(text)

    async def commit(self, files, message="Change"):
        self.write(files)
        return await self.call("commit_files", files=list(files), message=message)

    def status(self):
        return self.local("status", "--porcelain").splitlines()


@pytest.fixture
def check_out(github, http, tmp_path):
    """A shallow checkout of `ref`, with tools that commit to `branch`."""
    github.commit(FILES | {"run.sh": ("100755", "old\n")})

    def start(ref="refs/heads/main", branch="work", cwd="", sparse=False, **more):
        root = tmp_path / "checkout"
        root.mkdir()
        git = bare.LocalGit(root)
        git("init", "--template=")
        git("remote", "add", "origin", github.git.path.as_uri())
        git("fetch", "--depth=1", *["--filter=blob:none"] * sparse, "origin", ref)
        if sparse:
            git("sparse-checkout", "set", "docs")
        git("checkout", *(["--detach"] if ref.endswith("/merge") else ["-B", branch]), "FETCH_HEAD")
        return Agent(github, http, root, GITHUB_REF=ref, GITHUB_SHA=git("rev-parse", "HEAD"), **more).start(branch, cwd)

    return start


async def test_a_commit_keeps_modes_and_links_and_deletes_missing_files(github, check_out):
    agent = check_out()
    agent.write({"run.sh": "new\n"})
    (agent.root / "link").symlink_to("/nowhere")
    (agent.root / "a.txt").unlink()
    await agent.call("commit_files", files=["run.sh", "link", "a.txt"], message="Change")
    listed = github.git("ls-tree", "work", "a.txt", "link", "run.sh").splitlines()
    assert [line[:6] for line in listed] == ["120000", "100755"]


async def test_a_commit_keeps_binary_content_and_applies_filters(github, check_out):
    agent = check_out()
    agent.write({".gitattributes": "*.txt text\n"})
    (agent.root / "crlf.txt").write_bytes(b"one\r\n")
    (agent.root / "図 *.bin").write_bytes(b"\0\xff\r\n")
    await agent.call("commit_files", files=[".gitattributes", "crlf.txt", "図 *.bin"], message="Change")
    assert github.git.raw("show", "work:図 *.bin") == b"\0\xff\r\n"
    assert github.git.read("work", "crlf.txt") == "one\n"
    assert not agent.status()


async def test_the_result_and_the_ledger_name_the_commit_on_github(github, check_out):
    agent = check_out()
    result = await agent.commit({"a.txt": "new\n"})
    tip = github.git.find("work")
    assert (result["commit"]["sha"], result["tree"]["sha"]) == (tip, github.git.find("work^{tree}"))
    assert result["files"] == [{"path": "a.txt"}]
    assert agent.ledger.all(Pushed) == [Pushed(github.name, "refs/heads/work", tip)]


async def test_the_checkout_follows_a_commit_and_keeps_other_edits(github, check_out):
    agent = check_out()
    agent.write({"b.txt": "uncommitted\n"})
    await agent.commit({"a.txt": "new\n"})
    assert agent.local("rev-parse", "HEAD") == github.git.find("work")
    assert agent.status() == [" M b.txt"]


async def test_a_commit_names_no_author_so_that_github_signs_it(github, check_out):
    result = await check_out().commit({"a.txt": "new\n"})
    assert github.seen("POST .*/git/commits")[0].json.keys() == {"message", "tree", "parents"}
    assert "warning" not in result


async def test_a_secret_is_removed_from_a_commits_message(github, check_out):
    await check_out().commit({"a.txt": "new\n"}, f"Add things\n\nWith {SECRET}")
    message = github.git("log", "-1", "work")
    assert "Add things" in message and SECRET not in message


async def test_files_are_deleted_whether_or_not_they_are_on_disk(github, check_out):
    agent = check_out(cwd="pkg")
    (agent.root / "pkg/deep/c.txt").unlink()
    (agent.root / "pkg/deep").rmdir()
    result = await agent.call("delete_files", paths=["deep/c.txt", "../a.txt"], message="Tidy")
    assert result["deletedFiles"] == [{"path": "pkg/deep/c.txt"}, {"path": "a.txt"}]
    assert github.git("diff", "--name-status", "main", "work").split() == ["D", "a.txt", "D", "pkg/deep/c.txt"]
    assert not agent.status()


async def test_a_sparse_checkout_stays_sparse_and_deletes_nothing_by_accident(github, check_out):
    agent = check_out(sparse=True)
    github.commit({"pkg/theirs.txt": "theirs\n"}, branch="work")
    await agent.commit({"a.txt": "ours\n"})
    with pytest.raises(ToolError, match="outside a sparse checkout"):
        await agent.call("commit_files", files=["pkg/deep/c.txt"], message="Change")
    await agent.call("delete_files", paths=["pkg/theirs.txt"], message="Tidy")
    assert github.git("diff", "--name-only", "main", "work") == "a.txt"
    assert not (agent.root / "pkg").exists() and not agent.status()


async def test_calls_at_the_same_time_make_one_commit_each(github, check_out):
    agent = check_out(branch="機能/#1")
    await asyncio.gather(agent.commit({"a.txt": "1\n"}, "One"), agent.commit({"b.txt": "2\n"}, "Two"))
    assert github.git("log", "--format=%s", "main..機能/#1").split() == ["Two", "One"]


async def test_bad_calls_are_refused_before_any_write(github, check_out, tmp_path, monkeypatch):
    agent = check_out()
    monkeypatch.setattr(api_commits, "FILE_BYTES_LIMIT", 100)
    monkeypatch.setattr(api_commits, "UPLOAD_LIMIT", 1)
    agent.write({"../outside": "x", ".gitattributes": "*.psd filter=lfs\n", "art.psd": "x", "big": LONG + "x"})
    (agent.root / "door").symlink_to(tmp_path)
    for files, words in [
        *(([path], "outside the") for path in ("../outside", str(tmp_path / "outside"), "door/outside", ".GIT/config")),
        (["pkg"], "not folders"),
        (["missing"], "no file missing"),
        ([], "at least one"),
        (["a.txt"], "nothing to commit"),
        (["art.psd"], "LFS, which tracks `art.psd`"),
        (["big"], "no file over 100 bytes: `big`"),
        (["big", ".gitattributes"], "1 files at most"),
    ]:
        with pytest.raises(ToolError, match=words):
            await agent.call("commit_files", files=files, message="Change")
    with pytest.raises(ToolError, match="no committed file big"):
        await agent.call("delete_files", paths=["big"], message="Change")
    assert not github.writes


async def test_unrelated_commits_are_built_upon_and_come_into_the_checkout(github, check_out):
    agent = check_out()
    agent.local("update-index", "--skip-worktree", "CLAUDE.md")
    agent.write({"CLAUDE.md": "trusted\n", "long.txt": "uncommitted\n"})
    theirs = github.commit({"b.txt": "theirs\n"}, branch="work")
    await agent.commit({"a.txt": "ours\n"})
    assert github.git.find("work^") == theirs and agent.local("rev-parse", "HEAD") == github.git.find("work")
    assert [(agent.root / path).read_text() for path in ("b.txt", "CLAUDE.md")] == ["theirs\n", "trusted\n"]
    assert agent.status() == [" M long.txt"]
    with pytest.raises(ToolError, match="trusted configuration"):
        await agent.call("commit_files", files=["CLAUDE.md"], message="Change")


@pytest.mark.parametrize(("ours", "theirs"), [("a.txt", "a.txt"), ("new", "new/file"), ("new/file", "new")])
async def test_a_concurrent_edit_is_not_overwritten(github, check_out, ours, theirs):
    agent = check_out()
    tip = github.commit({theirs: "theirs\n"}, branch="work")
    with pytest.raises(ToolError, match=f"other changes to .*`{ours}`"):
        await agent.commit({ours: "ours\n"})
    assert github.git.find("work") == tip and agent.local("rev-parse", "HEAD") == github.git.find("main")
    assert agent.ledger.all(Refused) and not agent.ledger.all(Pushed)


async def test_a_concurrent_edit_to_an_uncommitted_file_is_still_noticed_later(github, check_out):
    agent = check_out()
    agent.write({"b.txt": "ours\n"})
    github.commit({"b.txt": "theirs\n"}, branch="work")
    for text in ("one\n", "two\n"):
        assert (await agent.commit({"a.txt": text}))["commit"]["sha"] == github.git.find("work")
    assert agent.status() == [" M b.txt"]
    with pytest.raises(ToolError, match=r"other changes to `b\.txt`"):
        await agent.commit({"b.txt": "ours\n"})


async def test_other_peoples_configuration_does_not_come_in(github, check_out):
    agent = check_out()
    github.commit({".claude/settings.json": "{}"}, branch="work")
    await agent.commit({"a.txt": "ours\n"})
    assert github.git.read("work", ".claude/settings.json") and not (agent.root / ".claude").exists()
    assert not agent.status()


async def test_a_branch_that_moves_at_the_last_moment_is_built_upon(github, check_out):
    agent = check_out()
    github.commit({"b.txt": "first\n"}, branch="work")
    github.fail("PATCH", None, then=lambda: github.commit({"b.txt": "second\n"}, branch="work"))
    await agent.commit({"a.txt": "ours\n"})
    assert [github.git.read("work", path) for path in ("a.txt", "b.txt")] == ["ours\n", "second\n"]


async def test_lost_answers_make_one_commit(github, check_out):
    agent = check_out()
    for route in ("commits", "refs"):
        github.fail(f"POST .*/git/{route}", after=True)
    await agent.commit({"a.txt": "ours\n"})
    assert github.git.find("work^") == github.git.find("main")


@pytest.mark.parametrize("branch", ["feature", "new"])
async def test_the_trial_merge_does_not_leak_into_the_branch(github, check_out, branch):
    pull = github.open_pull({"a.txt": "feature\n"})
    head = pull.head_sha
    github.commit({"base.txt": "base\n", "long.txt": LONG.replace("line 2\n", "base\n")})
    agent = check_out(f"refs/pull/{pull.number}/merge", branch)
    with pytest.raises(ToolError, match="came from the base"):
        await agent.commit({"base.txt": "ours\n"})
    for line in ("line 20\n", "line 25\n"):  # the edit to base.txt keeps the checkout on the merge
        await agent.commit({"long.txt": (agent.root / "long.txt").read_text().replace(line, "ours\n")})
    assert github.git.find(f"{branch}~2") == head and github.git("diff", "--name-only", head, branch) == "long.txt"
    assert github.git.read(branch, "long.txt") == LONG.replace("line 20\n", "ours\n").replace("line 25\n", "ours\n")


async def test_a_checkout_of_the_trial_merge_moves_to_the_new_commit(github, check_out):
    pull = github.open_pull({"a.txt": "feature\n"})
    github.commit({"base.txt": "base\n"})
    agent = check_out(f"refs/pull/{pull.number}/merge", "feature")
    await agent.commit({"a.txt": "ours\n"})
    assert agent.local("rev-parse", "HEAD") == github.git.find("feature") and not agent.status()


async def test_publishing_unpushed_commits_starts_from_what_github_has(github, check_out):
    agent = check_out()
    agent.local("mv", "a.txt", "moved.txt")
    agent.local("commit", "-m", "Move")
    agent.local("rm", "-r", "pkg")
    agent.write({"pkg": "now a file\n"})
    agent.local("add", "pkg")
    agent.local("commit", "-m", "Leftovers")
    local = agent.local("rev-parse", "HEAD")
    assert await agent.committer.publish(local, "side") == await agent.committer.publish(local, "side")
    assert github.git.find("side^{tree}") == agent.local("rev-parse", "HEAD^{tree}")
    assert github.git.find("side^") == github.git.find("main") and len(github.seen("POST .*/blobs")) == 1


async def test_a_commit_that_github_did_not_sign_is_reported(github, check_out):
    result = await check_out(token=github.issue_token("maintainer")).commit({"a.txt": "ours\n"})
    assert "did not sign" in result["warning"]


async def test_a_dry_run_keeps_the_local_commit_alone(github, check_out):
    agent = check_out(dry_run=True)
    result = await agent.commit({"a.txt": "ours\n"}, "Try")
    assert result["commit"]["sha"] == agent.local("rev-parse", "HEAD") and not agent.status()
    assert agent.ledger.all(Withheld) == [Withheld("A commit to work", "Try")]
    assert not github.writes and not agent.ledger.all(Pushed)


async def test_an_earlier_steps_file_is_not_committed(check_out):
    agent = check_out()
    policy = PushPolicy(scope="any_branch", earlier=EarlierFiles(frozenset({"key.json"})))
    with agent.gate.allowing(policy), pytest.raises(ToolError, match="An earlier step"):
        await agent.commit({"key.json": "theirs\n"})
    assert not agent.ledger.all(Pushed)
