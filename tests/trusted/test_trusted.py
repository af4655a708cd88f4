"""What is taken from the trusted revision: instructions that are supplied, and configuration that is overlaid."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from fakes import FakeGit

from handbell.checkout.state import inspect
from handbell.git.command import Git
from handbell.rehearsal import bare
from handbell.runner.processes import Processes
from handbell.trusted.overlay import ConfigOverlay
from handbell.trusted.revision import INLINE_CHARACTERS, export_trusted

SETTINGS = ".claude/settings.json"


def link(target):
    return "120000", target


@dataclass
class Repository:
    """`base` and `theirs` are branches, and `theirs` is checked out."""

    folder: Path

    def __post_init__(self):
        self.root = self.folder / "work"
        self.origin = FakeGit(self.folder / "origin.git", "base")
        self.git = bare.LocalGit(self.root)

    def propose(self, base, theirs):
        start = self.origin.commit("refs/heads/base", None, {"app.py": ""} | base, "Base", "alice")
        self.origin.commit("refs/heads/theirs", start, theirs, "Theirs", "bob")
        self.origin("clone", "--branch=theirs", str(self.origin.path), str(self.root))

    def write(self, files):
        for path, text in files.items():
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.root / path).write_text(text)

    def on_disk(self):
        files = (path for path in self.root.rglob("*") if self.root / ".git" not in (path, *path.parents))
        return {
            path: os.readlink(path) if path.is_symlink() else (path.read_bytes(), path.stat().st_mode)  # noqa: PTH115
            for path in files
            if path.is_symlink() or path.is_file()
        }

    async def trusted(self, sources=("project", "local"), theirs=("HEAD",), **more):
        self.checkout = await inspect(Git(Processes(bare.git_variables()), self.root))
        where = {"also": [self.root / ".claude"], "folder": self.folder / "export", "directory": self.root}
        return await export_trusted(
            self.checkout, revision="origin/base", theirs=theirs, sources=sources, **where, **more
        )

    async def overlay(self):
        differences = (await self.trusted()).differences
        overlay = ConfigOverlay(self.checkout, differences)
        await overlay.apply()
        return overlay

    def bump_submodule(self, path, old, new):
        other = FakeGit(self.folder / "other.git", "main")
        first = other.commit("refs/heads/main", None, old, "Old", "alice")
        second = other.commit("refs/heads/main", first, new, "New", "bob")
        for branch, commit in (("base", first), ("theirs", second)):
            self.git("checkout", branch)
            self.git("update-index", "--add", "--cacheinfo", "160000", commit, path)
            self.git("commit", "-m", "Point")
            self.git("push")
        self.git("clone", "--depth=1", other.path.as_uri(), path)


@pytest.fixture
def repo(tmp_path):
    return Repository(tmp_path.resolve())


def supplied(trusted):
    return {each.path: each.text for each in trusted.instructions.supplied}


async def test_only_instructions_that_differ_are_excluded_and_the_bases_are_supplied(repo):
    base = {
        "CLAUDE.md": "See **@docs/a.md**, @package.json. And @absent.md, not `@code.md`",
        "docs/a.md": "Same @b\\ c.md#part",
        "docs/b c.md": "Base @../same.md @a.md",
        "same.md": "Same",
        "package.json": "Base",
        "code.md": "Base",
        "api/CLAUDE.md": "Base",
        "web/CLAUDE.md": "Same",
        "AGENTS.md": "Base",
        ".claude/rules/x.md": "Base",
    }
    changed = ["docs/b c.md", "package.json", "absent.md", "code.md", "AGENTS.md", ".claude/rules/x.md"]
    repo.propose(base, dict.fromkeys([*changed, "n[e]w/claude.md", "app.py"], "Theirs") | {"api/CLAUDE.md": None})
    trusted = await repo.trusted()

    assert set(trusted.instructions.excluded) == {*changed, "api/CLAUDE.md", "n?e?w/claude.md", "n?e?w/CLAUDE.md"}
    wanted = ("docs/b c.md", "same.md", "docs/a.md", "package.json", "api/CLAUDE.md", ".claude/rules/x.md")
    assert supplied(trusted) == {path: base[path] for path in wanted}
    assert trusted.differences == {}


async def test_links_on_the_way_to_instructions_are_followed_and_theirs_lead_nowhere(repo):
    base = {
        "CLAUDE.md": link("docs/guide.md"),
        "docs/guide.md": "Base @style.md",
        "docs/style.md": "Same",
        ".claude/rules": link("../rules"),
        "rules/a.md": "Base",
        "alias": link("lib"),
        "loop": link("loop"),
    }
    theirs = dict.fromkeys(["docs/guide.md", "rules/a.md", "rules/new.md", "lib/CLAUDE.md"], "Theirs")
    repo.propose(base, theirs | {"out": link("/elsewhere")})
    trusted = await repo.trusted()

    excluded = {"CLAUDE.md", ".claude/rules/a.md", ".claude/rules/new.md", "alias/**", "out/**"}
    assert excluded <= set(trusted.instructions.excluded)
    assert supplied(trusted) == {"CLAUDE.md": "Base @style.md", "docs/style.md": "Same", ".claude/rules/a.md": "Base"}
    assert trusted.differences == {}


async def test_what_earlier_steps_wrote_or_installed_is_trusted_and_what_it_imports_is_guarded(repo):
    base = {".gitignore": "deps\nCLAUDE.local.md\n", "CLAUDE.md": "@deps/kit.md @deps/out.md", "notes.md": "Base"}
    repo.propose(base, {"CLAUDE.md": "Theirs", "notes.md": "Theirs"})
    repo.write({"deps/kit.md": "Installed", "CLAUDE.local.md": "@notes.md", "../private": "Private"})
    (repo.root / "deps/out.md").symlink_to(repo.folder / "private")
    assert supplied(await repo.trusted()) == {
        "CLAUDE.md": base["CLAUDE.md"],
        "deps/kit.md": "Installed",
        "notes.md": "Base",
    }


async def test_nothing_is_supplied_from_a_source_that_is_switched_off(repo):
    repo.propose({"CLAUDE.md": "Base", "CLAUDE.local.md": "Local"}, {"CLAUDE.md": "", "CLAUDE.local.md": ""})
    assert supplied(await repo.trusted(sources=["local"])) == {"CLAUDE.local.md": "Local"}


async def test_what_the_invoked_command_attaches_is_supplied(repo):
    base = {".claude/commands/pr/review.md": "Follow @guide.md", ".claude/commands/b.md": "@b.md", "guide.md": "Base"}
    repo.propose(base | {"b.md": "Base"}, {"guide.md": "Theirs", "b.md": "Theirs"})
    assert supplied(await repo.trusted(commands=["pr:review"])) == {"guide.md": "Base"}


async def test_odd_words_after_an_at_sign_do_no_harm(repo):
    text = f"@{'x' * 5000} @../../up.md @/etc/hostname @~/a.md @. @app.py/x @.git/config @ @a\u2028b"
    repo.propose({"CLAUDE.md": text}, {"CLAUDE.md": "Theirs"})
    assert supplied(await repo.trusted()) == {"CLAUDE.md": text}


async def test_the_note_gives_scopes_heeds_the_settings_and_names_what_does_not_fit(repo):
    base = {"CLAUDE.md": "x" * INLINE_CHARACTERS, "api/CLAUDE.md": "@a.md", "api/a.md": "Tabs"}
    base |= {"old/CLAUDE.md": "Unwanted @b.md", "old/b.md": "Unwanted"}
    repo.propose(base, dict.fromkeys(base, "Theirs"))
    overflow = repo.folder / "more.md"
    note = (await repo.trusted()).note(["**/old/CLAUDE.md"], overflow)
    rest = overflow.read_text()

    assert (
        "for the files in api/ only" in note
        and "Imported by api/CLAUDE.md, and in force wherever that is.)\nTabs" in note
    )
    assert note.endswith("before you start: CLAUDE.md.") and base["CLAUDE.md"] in rest
    assert "Unwanted" not in note + rest and ".claude-pr" not in note


@pytest.mark.parametrize(
    ("base", "theirs"),
    [
        (
            {SETTINGS: "Base"},
            {SETTINGS: ("100755", "Theirs"), ".mcp.json": "{}", ".claude-pr/x": "", ".husky": link("/")},
        ),
        ({SETTINGS: "Base"}, {SETTINGS: None}),
        ({SETTINGS: "Base"}, {".claude": link("other"), "other/settings.json": "Theirs"}),
        ({".claude": link("conf"), "conf/settings.json": "Base"}, {"conf/settings.json": "Theirs"}),
        ({".claude": link("conf"), "conf/settings.json": "Base"}, {SETTINGS: "Theirs", ".claude/CLAUDE.md": "Theirs"}),
        ({".claude": link("a/b"), "a/b/settings.json": "Base"}, {"a": link("c"), "c/b/settings.json": "Theirs"}),
    ],
)
async def test_the_overlay_is_unseen_by_git_and_all_comes_back_as_it_was(repo, base, theirs):
    repo.propose(base, theirs)
    before, config = repo.on_disk(), repo.git("config", "--list")
    overlay = await repo.overlay()

    assert (repo.root / SETTINGS).read_text() == (repo.folder / "export" / SETTINGS).read_text() == "Base"
    repo.git("add", "--all")
    assert repo.git("status", "--porcelain") == "" and not (repo.root / ".mcp.json").exists()
    assert await overlay.undo() == []
    assert (repo.on_disk(), repo.git("config", "--list")) == (before, config)
    assert repo.git("status", "--porcelain", "--ignored") == "" and "S " not in repo.git("ls-files", "-t")


async def test_a_command_or_subagent_that_is_named_like_instructions_is_overlaid(repo):
    executing = [".claude/agents/agents.md", ".claude/agents/x/.claude/rules/a.md", ".claude/commands/CLAUDE.md"]
    repo.propose({}, dict.fromkeys([*executing, ".claude/CLAUDE.md", ".claude/rules/a/b.md"], "Theirs"))
    assert list((await repo.trusted()).differences) == executing


async def test_edits_come_back_as_patches_and_are_never_merged(repo):
    repo.propose({".husky/a": "base\n", ".husky/b": "base\n"}, {".husky/a": "theirs\n", ".husky/b": "thiers\n"})
    before, overlay = repo.on_disk(), await repo.overlay()
    repo.write({".husky/a": "edited\n", ".claude-pr/.husky/b": "theirs\n"})
    first, second = await overlay.undo()

    assert (first.path, first.patch.endswith("-base\n+edited\n"), repo.on_disk()) == (".husky/a", True, before)
    repo.git("apply", stdin=second.patch.encode())
    assert (repo.root / ".husky/b").read_text() == "theirs\n"


async def test_after_the_agent_changed_branches_the_files_are_that_branch_s(repo):
    repo.propose(
        {".husky/a": "Base", ".husky/gone": "Base"}, {".husky/a": "Theirs", ".husky/gone": None, ".husky/new": ""}
    )
    overlay = await repo.overlay()
    repo.git("checkout", "base")
    assert await overlay.undo() == []
    assert {path.name: path.read_text() for path in (repo.root / ".husky").iterdir()} == {"a": "Base", "gone": "Base"}
    assert repo.git("status", "--porcelain", "--ignored") == ""


@pytest.mark.parametrize("commands", [["clean -fdx"], ["checkout base", "checkout theirs"]])
async def test_a_trusted_file_that_the_branch_lacks_outlives_git_and_its_removal_is_no_work(repo, commands):
    repo.propose({".husky/a": "Base", ".husky/b": "Base"}, {".husky/a": None, ".husky/b": None})
    before, overlay = repo.on_disk(), await repo.overlay()
    for command in commands:
        repo.git(*command.split())
    await overlay.refill()

    assert (repo.root / ".husky/a").read_text() == "Base" and repo.git("status", "--porcelain") == ""
    (repo.root / ".husky/b").unlink()
    assert (await overlay.undo(), repo.on_disk()) == ([], before)


async def test_a_conflict_that_a_merge_leaves_in_an_overlaid_file_stays(repo):
    repo.propose({".husky/a": "Base\n"}, {".husky/a": "Theirs\n"})
    repo.origin.commit("refs/heads/base", repo.origin.find("base"), {".husky/a": "Later\n"}, "Later", "alice")
    repo.git("fetch")
    overlay = await repo.overlay()
    with pytest.raises(subprocess.CalledProcessError):
        repo.git("merge", "origin/base")
    assert await overlay.undo() == []
    assert "Theirs\n=======\nLater" in (repo.root / ".husky/a").read_text()


async def test_a_submodule_of_configuration_is_the_bases_for_the_run_and_comes_back_whole(repo):
    repo.propose({}, {"app.py": "Theirs"})
    repo.bump_submodule(
        ".claude", {"settings.json": "Base", "CLAUDE.md": "Base"}, {"settings.json": "", "CLAUDE.md": ""}
    )
    trusted = await repo.trusted()
    overlay = ConfigOverlay(repo.checkout, trusted.differences)
    before = repo.on_disk()
    await overlay.apply()

    assert (repo.root / SETTINGS).read_text() == "Base" and repo.git("status", "--porcelain") == ""
    assert (supplied(trusted), trusted.left_out) == ({".claude/CLAUDE.md": "Base"}, ())
    assert (await overlay.undo(), repo.on_disk(), repo.git("status", "--porcelain")) == ([], before, "")


@pytest.mark.parametrize("checked_out", ["base", "theirs"])
async def test_the_bases_rules_in_a_submodule_that_they_move_are_supplied(repo, checked_out):
    repo.propose({}, {"app.py": "Theirs"})
    repo.bump_submodule(".claude", {"rules/style.md": "Base"}, {"rules/style.md": "Theirs"})
    repo.git("-C", ".claude", "fetch", "--unshallow")
    repo.git("checkout", checked_out)
    repo.git("-C", ".claude", "checkout", repo.git("rev-parse", "HEAD:.claude"))
    assert supplied(await repo.trusted(theirs=["origin/theirs"])) == {".claude/rules/style.md": "Base"}


async def test_a_link_into_a_submodule_that_they_move_is_left_out_and_the_submodule_stays(repo):
    repo.propose({".claude/skills/a": link("../../vendor/a")}, {"app.py": "Theirs"})
    repo.bump_submodule("vendor", {"a/SKILL.md": "Base"}, {"a/SKILL.md": "Theirs"})
    trusted = await repo.trusted()
    assert list(trusted.differences) == list(trusted.left_out) == [".claude/skills/a"]
    assert not (trusted.export / "vendor").exists()


async def test_a_skill_that_is_linked_into_an_installed_dependency_can_be_read_in_the_export(repo):
    repo.propose({".gitignore": "deps", ".claude/skills/a": link("../../deps/a")}, {"app.py": "Theirs"})
    repo.write({"deps/a/SKILL.md": "Installed"})
    trusted = await repo.trusted()
    assert (trusted.export / ".claude/skills/a/SKILL.md").read_text() == "Installed"
    assert trusted.may_have_skills and not trusted.differences
