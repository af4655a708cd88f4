import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

if sys.platform != "linux":
    pytest.skip("confinement needs Linux", allow_module_level=True)

from fakes import FakeModel

from handbell.rehearsal.script import bash
from handbell.sandbox import confinement

landlock = pytest.mark.skipif(not confinement.landlock_abi(), reason="the kernel has no Landlock")
STRANGER = """
        processes.env.update(private_home(job))
        writable = [job.workspace, Path("/absent")]
        processes, said = confine(processes, job, may_sudo=False, untrusted_actor=True, writable=writable)
        print(said)
"""


@pytest.mark.parametrize(
    ("may_sudo", "stranger", "said"),
    [(False, False, "sudo is off"), (True, False, "sudo works"), (True, True, "despite its rule")],
)
def test_sudo_is_off_unless_a_rule_names_it_in_a_writers_run(in_child, may_sudo, stranger, said):
    line, before, after = in_child(f"""
        before = await sh("grep NoNewPrivs /proc/self/status")
        processes, said = confine(processes, job, may_sudo={may_sudo}, untrusted_actor={stranger}, writable=[])
        print(said)
        print(before, await sh("grep NoNewPrivs /proc/self/status"), sep="\\n")
    """).splitlines()
    assert said in line
    assert after == (before if said == "sudo works" else "NoNewPrivs:\t1")


def test_a_writers_run_writes_anywhere_and_needs_no_hook(in_child, job):
    in_child("""
        processes, _ = confine(processes, job, may_sudo=False, untrusted_actor=False, writable=[])
        assert processes.before_exec is None
        await sh(f"touch {job.temp}/made")
    """)
    assert (job.temp / "made").exists()


def test_children_cannot_read_a_shielded_process(in_child):
    in_child("""
        from handbell.sandbox.helper import linux
        if os.geteuid() == 0:  # root reads everything
            os.setgid(65534)
            os.setuid(65534)
            linux.prctl(linux.SET_DUMPABLE, 1)
        command = ["cat", f"/proc/{os.getpid()}/environ"]
        assert (await processes.run(command, cwd=Path("/"), timeout=20)).code == 0
        shield_self()
        assert (await processes.run(command, cwd=Path("/"), timeout=20)).code != 0
    """)


def test_a_daemon_that_has_ended_does_not_linger(in_child):
    in_child("""
        shield_self()
        processes, _ = confine(processes, job, may_sudo=False, untrusted_actor=False, writable=[])
        daemon = await sh("sleep 600 >/dev/null 2>&1 & echo $!")
        assert await sh(f"kill {daemon}; while kill -0 {daemon}; do sleep 0.01; done; echo gone") == "gone"
    """)


@landlock
def test_a_strangers_run_writes_only_to_its_own_places(in_child):
    line = in_child(f"""{STRANGER}
        for allowed in ("mkdir a b && touch a/f && ln a/f b/f", "mkdir ~/.cache", "mktemp", "echo >/dev/null"):
            assert await sh(allowed) is not None, allowed
        assert await sh(f"echo hello > {{job.folder}}/summary.md") is not None
        (job.temp / "kept").write_text("kept")
        for refused in ("touch new", "echo > kept", "rm kept", "mkdir handbell-1/new", "rm handbell-1/summary.md"):
            assert await sh(f"cd {{job.temp}} && {{refused}}") is None, refused
    """)
    assert "Landlock" in line


@landlock
def test_a_strangers_run_still_reaches_a_unix_socket(in_child):
    in_child(f"""{STRANGER}
        os.chdir(job.folder)
        async with await asyncio.start_unix_server(lambda _, writer: writer.close(), "relay"):
            code = "import socket; socket.socket(socket.AF_UNIX).connect('relay')"
            assert (await processes.run([sys.executable, "-c", code], cwd=job.folder, timeout=20)).code == 0
    """)


@pytest.mark.skipif(confinement.landlock_abi() < confinement.SIGNAL_SCOPE_ABI, reason="the kernel cannot scope signals")
def test_a_strangers_run_can_signal_its_children_but_not_handbell(in_child):
    in_child(f"""{STRANGER}
        assert await sh(f"kill -0 {{os.getpid()}}") is None
        assert await sh("sleep 600 & kill $!") is not None
    """)


def test_a_missing_landlock_is_said(in_child):
    line = in_child(f"""
        sys.modules["handbell.sandbox.confinement"].landlock_abi = lambda: 0{STRANGER}""")
    assert "Landlock is not available" in line


@landlock
def test_claude_code_works_in_a_strangers_run(in_child, job):
    cli = Path(find_spec("claude_agent_sdk").origin).with_name("_bundled") / "claude"
    with FakeModel(bash(f"touch made && mktemp && touch {job.temp}/outside")) as model:
        env = {
            "ANTHROPIC_BASE_URL": model.url,
            "ANTHROPIC_API_KEY": model.key,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        in_child(f"""{STRANGER}
        processes.env.update({env})
        assert await sh("{cli} -p Go --allowedTools Bash") == "Done."
        """)
    assert (job.workspace / "made").exists()
    assert "outside': Permission denied" in model.requests[-1].everything
