import base64
import json
import os
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import pytest

from handbell.domain.errors import Problem
from handbell.runner.journal import Journal
from handbell.sandbox.repositories import keep_git_settings
from handbell.secrets.git_config import entries
from handbell.secrets.hiding import hide_credentials, machine_logins

TOKEN = "the-checkouts-token"
KEY = "http.https://github.test/.extraheader"
UUID = "5f0c1d2e-3a4b-4c5d-8e6f-708192a3b4c5"
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs links and modes")


@pytest.fixture
def hidden(job, log, secrets):
    @contextmanager
    def hidden(git_dir=job.workspace / ".git"):
        """In the order of a run."""
        with (
            hide_credentials(job, git_dir, secrets, Journal(job.folder), log.warning) as found,
            keep_git_settings(job, git_dir, (), log),
        ):
            yield found

    return hidden


@pytest.fixture
def assert_hidden_and_restored(hidden, git, job, secrets, header, tmp_path):
    def files():
        paths = (path for path in tmp_path.rglob("*") if path.is_file() and job.folder not in path.parents)
        return {path: (path.read_bytes(), path.stat().st_mode) for path in paths}

    def holders(*forms):
        paths = (path for path in tmp_path.rglob("*") if path.is_file())
        return [path for path in paths if any(form.encode() in path.read_bytes() for form in forms)]

    def check(secret=TOKEN, **options):
        before, forms = files(), (secret, header(secret).split()[-1])
        assert holders(*forms)
        with hidden(**options):
            assert not holders(*forms)
            assert git("remote", "get-url", "origin").endswith(job.repository_url.removeprefix("https://"))
        assert files() == before
        assert secret in secrets.credentials

    return check


def test_a_header_in_the_local_config(git, header, assert_hidden_and_restored):
    git("config", KEY, header(TOKEN))
    assert_hidden_and_restored()


def test_a_bearer_header(git, assert_hidden_and_restored):
    git("config", KEY, f"Authorization: Bearer {TOKEN}")
    assert_hidden_and_restored()


def test_a_credential_that_cannot_be_hidden_stops_the_run(git, header, hidden, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    git("config", KEY, header(TOKEN))
    monkeypatch.setattr("handbell.secrets.hiding.replace_file", refuse)
    with pytest.raises(Problem, match="cannot be hidden from the agent"), hidden():
        pass


@pytest.mark.parametrize("key", ["include.path", "includeIf.gitdir:**/.git.path"])
def test_a_header_in_an_included_file(git, header, job, key, assert_hidden_and_restored):
    included = job.temp / "odd #name.config"
    git("config", "--file", included, KEY, header(TOKEN))
    git("config", "--file", included, "include.path", "absent")
    git("config", key, included)
    included.chmod(0o640)
    assert_hidden_and_restored()


def test_submodules_and_other_checkouts(git, header, job, assert_hidden_and_restored):
    for git_dir in (".git/modules/libs/a", ".git/modules/libs/a/modules/b", "vendor/other/.git"):
        git("init", "--bare", git_dir)
        git("config", "--file", f"{git_dir}/config", KEY, header(TOKEN))
    assert_hidden_and_restored(git_dir=None)


def test_a_worktree(git, header, job, assert_hidden_and_restored):
    git("worktree", "add", "tree")
    git("config", "extensions.worktreeConfig", "true")
    git("-C", "tree", "config", "--worktree", KEY, header(TOKEN))
    git("config", KEY, header(TOKEN))
    assert_hidden_and_restored(git_dir=job.workspace / ".git/worktrees/tree")


@pytest.mark.parametrize("user", ["x-access-token:{}", "{}", "{}:x-oauth-basic"])
def test_a_token_in_a_url(git, user, assert_hidden_and_restored):
    token = "t" * 40
    git("remote", "set-url", "origin", f"https://{user.format(token)}@github.test/acme/widgets")
    git("config", f"url.https://{user.format(token)}@github.test/.insteadOf", "git@github.test:")
    assert_hidden_and_restored(token)


def test_the_ssh_key_of_a_checkout(git, job, assert_hidden_and_restored):
    (job.temp / UUID).write_text("-----BEGIN KEY-----\nfirst-line-of-key\n-----END KEY-----\n")
    git("config", "core.sshCommand", f'"/usr/bin/ssh" -i "$RUNNER_TEMP/{UUID}" -o StrictHostKeyChecking=yes')
    assert_hidden_and_restored("first-line-of-key")


def test_copies_in_the_home_folder_and_in_earlier_steps_files(git, job, secrets, assert_hidden_and_restored):
    secrets.add(TOKEN)
    home = Path(job.variable("HOME"))
    (home / ".config/gh").mkdir(parents=True)
    (home / ".config/gh/hosts.yml").write_text(f"github.test:\n  oauth_token: {TOKEN}\n")
    (home / ".git-credentials").write_text(f"https://x:{TOKEN}@github.test\n")
    git("config", "--global", KEY, "Authorization: Basic " + base64.b64encode(f"ada:{TOKEN}".encode()).decode())
    (job.temp / f"{UUID}.sh").write_bytes(b"echo \xff\r\nlogin " + TOKEN.encode())
    (job.temp / "_runner_file_commands/set_output_0").write_text(f"token={TOKEN}\n")
    assert_hidden_and_restored()


def test_package_managers_files_hold_the_one_placeholder_and_stay_out_of_commits(git, job, log, hidden):
    home, login = Path(job.variable("HOME")), base64.b64encode(f"ada:{job.token}".encode()).decode()
    texts = {
        job.workspace / "web [1]/.npmrc": f"\ufeffaudit=false\r\n//npm.pkg.github.com/:_authToken={job.token}\r\n",
        home / ".docker/config.json": f'{{"auths": {{"ghcr.io": {{"auth": "{login}"}}}}}}',
        home / ".m2/settings.xml": f"<server><password>{job.token}</password></server>",
    }
    for path, text in texts.items():
        path.parent.mkdir()
        path.write_bytes(text.encode())
    with hidden():
        npm, docker, maven = (path.read_bytes().decode() for path in texts)
        placeholder = npm.strip().rpartition("=")[2]
        assert placeholder != job.token
        assert [npm, maven] == [text.replace(job.token, placeholder) for text in list(texts.values())[::2]]
        assert base64.b64decode(json.loads(docker)["auths"]["ghcr.io"]["auth"]).decode() == f"ada:{placeholder}"
        assert git("status", "--porcelain") == ""
    assert {path: path.read_bytes().decode() for path in texts} == texts
    assert "web" in git("status", "--porcelain")


def test_the_agents_edits_to_a_login_file_stay_and_the_credentials_come_back(job, secrets, hidden):
    secrets.add(password := "pass/word+one")
    secrets.add("first-line-of-a-long-key\nsecond-line-of-a-long-key")
    login = base64.b64encode(f"ada:{job.token}".encode()).decode()
    env, docker, netrc = (job.workspace / name for name in (".env", "auth.json", ".netrc"))
    lines = f"URL=https://a:{quote(password, safe='')}@db\r\nKEY=first-line-of-a-long-key\r\nT={job.token}\r\n"
    env.write_bytes(f"A=1\r\n{lines}".encode())
    docker.write_text(json.dumps({"auth": login}))
    netrc.write_text(f"password {job.token}")
    with hidden():
        env.write_bytes(env.read_bytes().replace(b"A=1", b"A=2") + b"B=\xff")
        docker.write_text(json.dumps(json.loads(docker.read_text()) | {"new": 1}, indent=2))
        netrc.unlink()
    assert env.read_bytes() == f"A=2\r\n{lines}".encode() + b"B=\xff"
    assert json.loads(docker.read_text()) == {"auth": login, "new": 1}
    assert not netrc.exists()


@posix
@pytest.mark.parametrize("plant", [Path.symlink_to, Path.hardlink_to])
def test_no_credential_follows_a_link_in_a_login_files_place(job, hidden, plant):
    npmrc, bait = job.workspace / ".npmrc", job.workspace / "bait"
    npmrc.write_text(job.token)
    with hidden():
        plant(npmrc, npmrc.rename(bait))
    assert job.token not in bait.read_text()


@pytest.mark.parametrize("name", [".cargo/credentials", ".cargo/config.toml", ".mvn/settings.xml"])
def test_other_names_of_login_files(job, name, assert_hidden_and_restored, secrets):
    secrets.add(TOKEN)
    (path := Path(job.variable("HOME"), name)).parent.mkdir()
    path.write_text(f'token = "{TOKEN}"')
    assert_hidden_and_restored()


def test_other_peoples_credentials_are_left_for_the_build(git, header, hidden):
    git("remote", "add", "mirror", "https://ada:mirror-password@mirror.test/a")
    git("config", "http.https://github.test.example/.extraheader", header("another-hosts-token"))
    git("config", "--global", KEY, header("the-users-own-token"))
    before = git("config", "--list")
    with hidden():
        assert git("config", "--list") == before


def test_only_upstreams_on_old_remotes_survive_of_what_the_agent_configured(git, hidden):
    before = git("config", "--list").splitlines()
    with pytest.raises(KeyboardInterrupt), hidden():
        git("config", "core.fsmonitor", "planted")
        git("remote", "add", "planted", "https://elsewhere.test")
        for branch, remote in (('fix/"a"#1', "origin"), ("other", "planted")):
            git("config", f"branch.{branch}.remote", remote)
            git("config", f"branch.{branch}.merge", f"refs/heads/{branch}")
            git("config", f"branch.{branch}.pushRemote", "planted")
        raise KeyboardInterrupt
    kept = ['branch.fix/"a"#1.remote=origin', 'branch.fix/"a"#1.merge=refs/heads/fix/"a"#1']
    assert git("config", "--list").splitlines()[:-2] == before[:-2] + kept


@posix
@pytest.mark.parametrize("plant", [Path.symlink_to, Path.hardlink_to, lambda path, _: (path / "a").mkdir(parents=True)])
def test_what_was_planted_in_a_files_place_is_replaced(git, header, job, hidden, plant):
    git("config", KEY, header(TOKEN))
    config, bait = job.workspace / ".git/config", job.workspace / "bait"
    original = config.read_bytes()
    with hidden():
        bait.touch()
        config.unlink()
        plant(config, bait)
    assert (config.read_bytes(), bait.read_bytes()) == (original, b"")


@posix
@pytest.mark.parametrize("plant", [Path.symlink_to, lambda path, moved: shutil.copytree(moved, path), lambda *_: None])
def test_nothing_is_restored_into_a_replaced_folder(git, header, job, log, hidden, plant):
    git("config", KEY, header(TOKEN))
    with hidden():
        plant(job.workspace / ".git", (job.workspace / ".git").rename(job.workspace / "upload"))
    assert not any(header(TOKEN) in path.read_text() for path in job.workspace.glob("*/config"))
    assert "put back" in log.warnings[0]


def test_configuration_is_read_as_git_reads_it(git, job):
    text = '\ufeff# [no]\r\n[Core] A = b c ; d\r\n[x "Y\\"z"]\n\tlong = one\\\ntwo\n\tq = "a # b" \\"c\\\\\n'
    (job.temp / "config").write_bytes(text.encode())
    ours = [
        f"{'.'.join(filter(None, (each.section, each.subsection, each.key)))}={each.value}" for each in entries(text)
    ]
    assert ours == git("config", "--file", job.temp / "config", "--list").splitlines()


def test_a_login_that_is_older_than_the_job_is_never_rewritten(hidden, job, secrets):
    login, placeholders = Path(job.variable("HOME"), ".netrc"), secrets.placeholders
    login.write_text(f"password {job.token}")
    os.utime(login, (0, 0))
    with hidden(None):
        assert machine_logins(job, secrets) == {login: f"password {placeholders.of(job.token)}"}
    assert login.stat().st_mtime == 0


def test_an_old_file_in_the_workspace_is_the_jobs(hidden, job):
    login = job.workspace / ".npmrc"
    login.write_text(f"_authToken={job.token}")
    os.utime(login, (0, 0))
    with hidden(None):
        assert job.token not in login.read_text()
