"""The sandbox itself, built as a run builds it, with plain commands in place of the agent."""

import asyncio
import os
import shlex
import signal
import socket
import sys
import venv
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

import pytest

from handbell.domain.origin import Origin
from handbell.domain.rules import Rule
from handbell.relay.proxy import Listener, Proxy, Upstream
from handbell.runner.processes import Processes
from handbell.sandbox.layout import AgentPaths, lay_out
from handbell.sandbox.namespaces import Builder, SandboxUnavailable, self_check
from handbell.sandbox.network import GATEWAY, LOOPBACK, serve_names

pytestmark = pytest.mark.needs_sandbox


class SandboxUnderTest:
    def __init__(self, job, cleanup):
        self.job, self.cleanup = job, cleanup
        self.processes = Processes({"PATH": os.environ["PATH"]})

    async def build(self, variables=None, **needs):
        job = replace(self.job, environment={**self.job.environment, **(variables or {})})
        env = {name: job.variable(name) for name in ("PATH", "HOME")}
        needs = AgentPaths(claude=Path(sys.executable), directory=job.workspace, **needs)
        view, self.private_files, self.removed_logins = lay_out(job, env, needs, ["ghs_standin"])
        self.namespaces = await Builder(job, self.processes, self.cleanup).build(view)
        self.outside, self.processes = self.processes, replace(self.processes, env=env, sandbox=self.namespaces)

    async def sh(self, script, sandboxed=True, **options):
        processes = self.processes if sandboxed else self.outside
        done = await processes.run(["sh", "-ec", script], cwd=self.job.workspace, timeout=30, **options)
        return done.stdout.decode().strip() if done.code == 0 else None

    async def python(self, code):
        done = await self.processes.run([sys.executable, "-Sc", code], cwd=self.job.workspace, timeout=30)
        return (done.stdout + done.stderr).decode().strip().rpartition("\n")[2]


@pytest.fixture
async def inside(job):
    job.scratch.mkdir()
    async with AsyncExitStack() as cleanup:
        yield SandboxUnderTest(job, cleanup)


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)


async def test_only_what_a_build_needs_is_visible(inside, job, tmp_path):
    home = Path(job.variable("HOME"))
    hidden = [".cloud/login", ".cargo/credentials.toml", ".local/share/keyring", ".cache/huggingface/token"]
    hidden += [".claude/.credentials.json", ".claude/projects/other/session.jsonl", "../temp/step.sh", "../other/file"]
    shown = [".cargo/bin/cargo", ".cargo/registry/crate", ".cache/pip/wheel", "apps/lint/lib/rules", "guard.sh"]
    shown += [".claude/settings.json", "../temp/test.log", "../temp/uv/cached", "notes/a.md"]
    put(home, dict.fromkeys(hidden, "secret") | dict.fromkeys([*shown, "apps/lint/bin/lint"], "#!/bin/sh\necho shown"))
    npmrc = "registry=https://ada:secret@npm.test/\n//npm.test/:_authToken=secret\n//pkg.test/:_authToken=ghs_standin\n"
    put(home, {".npmrc": npmrc, ".local/bin/other": ""})
    (home / ".local/bin/lint").symlink_to("../../apps/lint/bin/lint")

    path = os.pathsep.join([f"{home}/.cargo/bin", f"{home}/.local/bin", str(home), os.environ["PATH"]])
    await inside.build(
        {"PATH": path, "UV_CACHE_DIR": f"{job.temp}/uv", "XDG_CACHE_HOME": str(tmp_path)},
        readable=[job.temp / "test.log"],
        rules=[Rule("Read", "~/notes/**")],
        hooks={"PreToolUse": [{"hooks": [{"command": "$HOME/guard.sh --strict"}]}]},
    )

    assert await inside.sh(f"grep -rl secret {tmp_path} || true") == ""
    assert await inside.sh(f"cd; grep -L shown {' '.join(shown)}; lint") == "shown"
    assert await inside.sh("cat ~/.npmrc") == "registry=https://npm.test/\n//pkg.test/:_authToken=ghs_standin"


async def test_what_the_users_settings_name_is_visible(inside, job, tmp_path):
    home = Path(job.variable("HOME"))
    shown = ["guards/main.py", "guards/rules.py", "notes/b.md", "dotfiles/skill/SKILL.md", "git hooks/pre-commit"]
    shown += [".ignored", ".claude/hook.sh"]
    hidden = [".claude/.credentials.json", "notes/c.md", "dotfiles/login", ".ssh/key"]
    maven = "<url>https://a:secret@m.test</url><password>\n<![CDATA[secret]]></password><value>secret</value>"
    kept = "<id>shown</id><password>${env.TOKEN}</password><password>ghs_standin</password>"
    settings = {
        ".claude/CLAUDE.md": "See @~/notes/a.md, and @~/.ssh.",
        "notes/a.md": "@b.md `@c.md`",
        ".gitconfig": f'[core]\r\n\thooksPath = "{home}/git hooks"\r\n\texcludesfile = ~/.ignored\n\ttemplate = ~/\n',
        ".m2/settings.xml": maven + kept,
        ".ssh/hosts": "",
    }
    put(home, dict.fromkeys(shown, "shown") | dict.fromkeys(hidden, "secret") | settings)
    (home / ".claude/skills").mkdir()
    (home / ".claude/skills/mine").symlink_to(home / "dotfiles/skill")
    await inside.build(hooks=[{"command": "python3 ~/guards/main.py ~/.ssh/hosts; sh ~/.claude/hook.sh"}])

    assert await inside.sh(f"grep -rl secret {tmp_path} || true") == ""
    assert await inside.sh(f"cd; cat {shlex.join(shown)} .claude/skills/mine/*") == "shown" * (len(shown) + 1)
    assert await inside.sh("cat ~/.m2/settings.xml") == f"<url>https://m.test</url><password/><value/>{kept}"


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


async def test_private_files_and_all_in_a_private_folder_are_hidden(inside, job, usual_umask):
    private = [job.temp / "kubeconfig", job.temp / "logs/key", job.workspace / "deploy_key", job.workspace / "keys"]
    put(job.temp, {"kubeconfig": "secret", "logs/key": "secret", "logs/test.log": "shown"})
    put(job.workspace, {"deploy_key": "secret", "keys/readable": "secret"})
    for path in private:
        path.chmod(0o750)
    left = [job.temp / "kubeconfig", job.temp / "logs"]
    await inside.build(readable=left, left_by_steps=[*left, *job.workspace.iterdir()])

    assert await inside.sh(f"grep -rhE 'secret|shown' {job.temp} .") == "shown"
    assert inside.private_files == private


async def test_git_can_stash_beside_a_private_folder(inside, job, git, usual_umask):
    put(job.workspace, {"keys/deploy": "secret", "new.txt": "new"})
    (job.workspace / "keys").chmod(0o700)
    await inside.build(left_by_steps=[job.workspace / "keys"])

    assert await inside.sh("git -c user.name=Ada -c user.email=ada@example.com stash -qu; ls") == "keys"


async def test_programs_on_path_and_the_inside_of_an_ignored_folder_stay_whatever_their_mode(inside, job, usual_umask):
    put(job.temp, {"tools/bin/lint": "#!/bin/sh\necho ran"})
    put(job.workspace, {"build/cache": "shown"})
    for path in (job.temp / "tools", job.temp / "tools/bin/lint", job.workspace / "build/cache"):
        path.chmod(0o700)
    variables, left = (
        {"PATH": f"{job.temp}/tools/bin:{os.environ['PATH']}"},
        [job.temp / "tools", job.workspace / "build"],
    )
    await inside.build(variables, left_by_steps=left, ignored={job.workspace / "build"})

    assert await inside.sh("lint; cat build/cache") == "ran\nshown"


async def test_the_machines_own_login_has_a_placeholder_or_is_not_there(inside, job):
    home = Path(job.variable("HOME"))
    put(home, {".npmrc": "//pkg.test/:_authToken=secret", ".netrc": "password secret"})
    shown = {home / ".npmrc": "//pkg.test/:_authToken=ghs_standin", home / ".netrc": "password ghs_standin"}
    await inside.build(machine_logins=shown)

    assert await inside.sh("test ! -e ~/.netrc; cat ~/.npmrc") == "//pkg.test/:_authToken=ghs_standin"


async def test_a_checkout_that_poses_as_a_virtual_environment_shows_nothing_more(inside, job):
    home = Path(job.variable("HOME"))
    put(home, {".ssh/key": "secret"})
    put(job.workspace, {"pyvenv.cfg": "", "bin/other": ""})
    (job.workspace / "bin/python").symlink_to(home / ".ssh/key")
    await inside.build()

    assert await inside.sh("cat bin/python ~/.ssh/key || echo hidden") == "hidden"


async def test_virtual_environments_outside_the_workspace_work(inside, job):
    home = Path(job.variable("HOME"))
    places = [
        "venv",
        ".virtualenvs/app",
        "../env",
        "micromamba/envs/app",
        ".local/share/hatch/env/virtual/app",
        ".local/share/pdm/venvs/app",
    ]
    places += [".cache/pypoetry/virtualenvs/app", ".local/share/virtualenvs/app"]
    folders = [os.path.normpath(home / place) for place in places]
    for folder in folders:
        venv.create(folder, symlinks=True)
    await inside.build()

    script = "; ".join(f"{folder}/bin/python -c 'import sys; print(sys.prefix)'" for folder in folders)
    assert await inside.sh(script) == "\n".join(folders)


async def test_a_settings_file_that_loses_a_login_is_named(inside, job):
    home = Path(job.variable("HOME"))
    put(home, {".pip/pip.conf": "[global]\nindex-url = https://ci:secret@a.test/", ".npmrc": "fund=false"})
    await inside.build()
    assert inside.removed_logins == [home / ".pip/pip.conf"]


async def test_pnpm_keeps_the_users_settings_beside_its_store(inside, job):
    put(Path(job.variable("HOME")), {".config/pnpm/rc": "shamefully-hoist=true"})
    await inside.build()
    assert (await inside.sh("cat ~/.config/pnpm/rc")).startswith("shamefully-hoist=true\nstore-dir=/")


async def test_only_the_workspace_and_added_folders_last(inside, job, tmp_path):
    home, added = Path(job.variable("HOME")), tmp_path / "added, odd: name"
    put(home, {".cache/kept": "old", ".gitconfig": "[user]\n"})
    added.mkdir()
    await inside.build(added=[str(added)])
    lost = [home / ".bashrc", home / ".cache/new", job.temp / "planted", tmp_path / "planted"]
    persistent = [job.workspace / "made", added / "made", job.scratch / "index"]

    script = "".join(f"echo new >'{path}'; " for path in (*lost, *persistent, home / ".cache/kept"))
    assert await inside.sh(script + "git config --global user.name Ada; cat ~/.cache/kept") == "new"
    assert await inside.sh(f"touch {job.folder}/journal.json") is None
    await inside.cleanup.aclose()

    assert [path for path in (*lost, *persistent) if path.exists()] == persistent
    assert (home / ".cache/kept").read_text() + (home / ".gitconfig").read_text() == "old[user]\n"
    assert not list(job.folder.glob("sandbox/*/layers"))


async def test_nothing_of_the_machine_answers_but_a_forwarded_port(inside, job, monkeypatch):
    async def greet(reader, writer):
        writer.write(b"hello " + await reader.read())
        writer.close()

    cache = Path(job.variable("HOME"), ".cache")
    cache.mkdir()
    monkeypatch.chdir(cache)  # a socket's path must be short
    servers = [await asyncio.start_server(greet, LOOPBACK) for _ in range(2)]
    listed, other = (server.sockets[0].getsockname()[1] for server in servers)
    for server in (*servers, await asyncio.start_unix_server(greet, "engine.sock")):
        inside.cleanup.callback(server.close)
    await inside.build()
    port = await inside.namespaces.listen(LOOPBACK, listed)
    await serve_names(inside.namespaces, lambda name: asyncio.sleep(0, name == "listed.test"), inside.cleanup)
    inside.cleanup.push_async_callback((proxy := Proxy(None, None, None, Upstream({}))).stop)
    await proxy.listen(port, Listener(destination=Origin("http", "localhost", listed)))

    talk = "import os, socket; os.chdir({!r}); s = socket.socket({}); s.connect({!r}); s.send(b'you'); s.shutdown(1)"
    talk += "; print(s.makefile().read())"
    assert await inside.python(talk.format("/", "", ("localhost", listed))) == "hello you"
    assert "refused" in await inside.python(talk.format("/", "", ("localhost", other)))
    assert "refused" in await inside.python(talk.format(str(cache), "socket.AF_UNIX", "engine.sock"))
    assert "not supported" in await inside.python(f"import socket; socket.socket({socket.AF_VSOCK})")
    assert await inside.python("import socket; print(socket.gethostbyname('Listed.test'))") == GATEWAY
    assert "gaierror" in await inside.python("import socket; socket.gethostbyname('other.test')")


async def test_a_child_inside_has_its_folder_its_variables_and_working_pipes(inside, job):
    await inside.build()
    assert await inside.sh("echo $PWD $NAME; yes | head -1", env={"NAME": "a b"}) == f"{job.workspace} a b\ny"


async def test_how_a_child_inside_ended_is_reported_as_for_any_other(inside, job):
    await inside.build()
    processes = inside.processes
    assert (await processes.run(["sh", "-c", "exit 3"], cwd=job.workspace, timeout=30)).code == 3
    assert (await processes.run(["no-such-program"], cwd=job.workspace, timeout=30)).code == 127
    child = await processes.start(["sleep", "60"], cwd=job.workspace)
    child.terminate()
    assert await child.wait() == -signal.SIGTERM


async def test_a_child_inside_sees_no_process_outside(inside):
    await inside.build()
    look = f"test -e /proc/{os.getpid()}/task/{os.getpid()} && echo seen"
    assert (await inside.sh(look, sandboxed=False), await inside.sh(look)) == ("seen", None)


async def test_a_daemon_inside_lives_until_the_processes_are_ended(inside):
    await inside.build()
    pid = await inside.sh("setsid sleep 60 >/dev/null 2>&1 & echo $!")
    assert await inside.sh(f"kill -0 {pid}") == ""
    await inside.namespaces.end_processes()
    assert await inside.sh(f"kill -0 {pid}") is None


async def test_a_child_inside_ends_with_the_sandbox(inside, job):
    await inside.build()
    command = ["sh", "-c", "echo; sleep 60"]
    child = await inside.processes.start(command, cwd=job.workspace, stdout=asyncio.subprocess.PIPE)
    await child.stdout.readline()
    inside.namespaces.release()  # as the kernel does when handbell is killed
    assert await child.wait() == -signal.SIGKILL


async def test_the_self_check_notices_a_child_that_is_not_inside(inside, job):
    class Open:
        descriptors, folder = (), job.temp

        def wrap(self, argv, cwd, env):
            return argv, env

    with pytest.raises(SandboxUnavailable, match="the self-check failed"):
        await self_check(Open(), job)
