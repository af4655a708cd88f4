"""What a command can leave in git's folders, against what git then runs in a later step."""

import os
import subprocess
import sys
import time

import pytest

from handbell.boot.git_settings import record_settings, restore_settings

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the sandbox needs Linux")

NESTED = "git init -q {0}; git -C {0} commit -q --allow-empty -m One"
PLANTS = {
    "a setting": "git config core.fsmonitor $RUN",
    "a hook": "cp $RUN .git/hooks/post-checkout",
    "a linked folder of hooks": "rm -r .git/hooks; mkdir h; cp $RUN h/post-checkout; ln -s ../h .git/hooks",
    "a filter": "git config filter.x.clean $RUN; echo '* filter=x' >.git/info/attributes; echo b >file",
    "a common folder": "cp -r .git c; git config -f c/config core.fsmonitor $RUN; echo ../c >.git/commondir",
    "a replaced .git": "mv .git moved; echo 'gitdir: moved' >.git; git config core.fsmonitor $RUN",
    "a bare repository in its place": "cp -r .git/* .; rm .git/HEAD; git config -f config core.worktree .; "
    "git config -f config core.fsmonitor $RUN",
    "a nested repository": NESTED.format("sub") + "; git add sub; git -C sub config core.fsmonitor $RUN",
    "one that cannot be listed": NESTED.format("a/sub")
    + "; git add a/sub; git -C a/sub config core.fsmonitor $RUN; chmod 100 a",
    "a setting on a section's line": NESTED.format("sub")
    + '; git add sub; echo "[core] fsmonitor = $RUN" >>sub/.git/config',
    "a submodule's setting": "git -C library config core.fsmonitor $RUN",
    "a worktree's setting": "git worktree add -q tree; git add tree; git config extensions.worktreeConfig true; "
    "git -C tree config --worktree core.fsmonitor $RUN",
    "a pointer to a repository among the project's files": "mkdir sub; echo 'gitdir: ../fixture.git' >sub/.git; "
    "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),sub",
}


@pytest.fixture
def sh(tmp_path):
    """Runs a script in a checkout that has a submodule, a hook of its own, and a bare repository among its files."""
    names = {f"GIT_{role}_{part}": "ada@example.com" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "RUN": str(tmp_path / "run"), **names}

    def sh(script):
        done = subprocess.run(["sh", "-ec", script], cwd=tmp_path / "work", env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    (tmp_path / "work").mkdir()
    sh(f"""
        printf '#!/bin/sh\\ntouch "$HOME/ran"\\n' >$RUN; chmod +x $RUN; {NESTED.format("../library")}
        git init -q -b main; echo a >file; git -c protocol.file.allow=always submodule -q add ~/library
        git add .; git commit -qm Start; echo own >.git/hooks/own; chmod 750 .git/hooks/own
        git clone -q --bare . fixture.git; git -C fixture.git config core.bare false
        git -C fixture.git config core.fsmonitor $RUN
    """)
    time.sleep(0.04)  # until the clock that stamps files has moved on
    record_settings(tmp_path, [tmp_path / "work"])
    return sh


@pytest.mark.parametrize("plant", PLANTS)
def test_a_later_step_runs_nothing_that_was_planted(sh, tmp_path, plant):
    later_step = "rm -f ~/ran; git status || true; git diff || true; git checkout -q || true; ls ~"
    sh(PLANTS[plant])
    assert "ran" in sh(later_step).split()

    restore_settings(tmp_path)

    assert "ran" not in sh(later_step).split()


def test_the_work_and_the_repositorys_own_settings_stay(sh, tmp_path):
    settings = (
        "cat .git/config .git/modules/library/config fixture.git/config .git/hooks/own; stat -c %a .git/hooks/own"
    )
    before = sh(settings)
    sh("""
        git switch -qc fix; echo b >file; git commit -qam Fix; echo c >file; git stash -q; git pack-refs --all
        git config user.name Bob; rm .git/hooks/own; git clone -q ~/library clone; git worktree add -q tree main
    """)

    restore_settings(tmp_path)

    assert sh(settings) == before
    assert sh("git branch --show-current; git show fix:file stash:file") == "fix\nb\nc\n"
    assert sh("git -C clone pull -q; git -C clone log --format=%s; git -C tree branch --show-current") == "One\nmain\n"


def test_a_link_in_place_of_the_git_folder_leads_no_write_outside(sh, tmp_path):
    record_settings(tmp_path, [tmp_path / "work", tmp_path / "work/.git"])
    before = sh("cat ../library/.git/config")
    sh("mv .git moved; ln -s ../library/.git .git")
    restore_settings(tmp_path)
    assert sh("cat ../library/.git/config") == before


OUTSIDE = "~/library/.git"
WAYS_OUT = {
    "a linked log": f"ln -sf {OUTSIDE}/description .git/logs/HEAD",
    "a linked folder of logs": f"rm -r .git/logs; ln -s {OUTSIDE}/logs .git/logs",
    "a linked folder of objects": f"cp -r .git/objects {OUTSIDE}; rm -rf .git/objects; ln -s {OUTSIDE}/objects .git",
    "a linked message": f"ln -sf {OUTSIDE}/description .git/COMMIT_EDITMSG",
    "a link in a submodule's folder": f"ln -sf {OUTSIDE}/description .git/modules/library/logs/HEAD",
    "a link in the place of .git": f"mv .git moved; ln -s {OUTSIDE} .git",
    "a pointer in the place of .git": f"mv .git moved; echo gitdir: $(echo {OUTSIDE}) >.git",
    "a submodule's pointer": f"echo gitdir: $(echo {OUTSIDE}) >library/.git",
    "a pointer that depends on who reads it": f"git init -q --bare x; ln -s {OUTSIDE} library/x; "
    "echo gitdir: /proc/self/cwd/x >library/.git",
    "a common folder without a HEAD": f"git init -q sub; cp -r sub/.git c; rm c/HEAD; ln -s {OUTSIDE}/logs c; "
    "echo ../../c >sub/.git/commondir",
    "a new repository's common folder": f"git init -q sub; echo {OUTSIDE} >sub/.git/commondir",
}


@pytest.mark.parametrize("is_restored", [False, True])
@pytest.mark.parametrize("way", WAYS_OUT)
def test_git_writes_outside_only_until_the_settings_are_put_back(sh, tmp_path, way, is_restored):
    outside = f"find {OUTSIDE} -type f | sort | xargs cksum"
    sh(WAYS_OUT[way])
    before = sh(outside)
    if is_restored:
        restore_settings(tmp_path)
    sh("export GIT_CEILING_DIRECTORIES=~; for d in . library sub; do git -C $d commit --allow-empty -m x || true; done")
    assert (sh(outside) == before) == is_restored


def test_the_projects_own_links_stay(sh, tmp_path):
    sh("mkdir -p app/objects app/refs; ln -s ../file app/link; ln -s file link")
    restore_settings(tmp_path)
    assert sh("cat app/link link") == "a\na\n"


def test_a_link_of_the_work_trees_that_handbell_has_set_aside_stays(sh, tmp_path):
    sh("mkdir .git/handbell-aside; ln -s elsewhere .git/handbell-aside/0; ln -s elsewhere .git/handbell-planted")
    restore_settings(tmp_path)
    assert sh("find .git -type l") == ".git/handbell-aside/0\n"
