import asyncio
import subprocess
import sys

import pytest

from handbell.runner.processes import Completed, Processes

linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has subreapers")
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


@pytest.fixture
def python(job):
    processes = Processes({"SHARED": "a", "PATH": job.variable("PATH")})
    return lambda code, timeout=30, **options: processes.run(
        [sys.executable, "-S", "-c", code], cwd=job.workspace, timeout=timeout, **options
    )


async def test_a_child_gets_its_input_and_only_the_given_variables(python, monkeypatch):
    monkeypatch.setenv("OURS", "c")
    code = "import os, sys; print(input(), *map(os.getenv, ['SHARED', 'OWN', 'OURS']), end=''); sys.exit(3)"
    assert await python(code, env={"OWN": "b"}, stdin=b"hello\n") == Completed(3, b"hello a b None", b"")


async def test_input_larger_than_a_pipe_arrives_whole_or_may_be_ignored(python):
    data = b"x" * 1_000_000
    assert (await python("import sys; sys.stdout.write(sys.stdin.read())", stdin=data)).stdout == data
    assert (await python("pass", stdin=data)).code == 0


async def test_endless_output_is_cut_at_the_limit(python):
    done = await python("while True: print('y' * 999)", limit=10)
    assert (done.stdout, done.truncated) == (b"y" * 10, True)
    assert not (await python("print('y' * 10, end='')", limit=10)).truncated


async def test_a_slow_child_times_out(python):
    with pytest.raises(TimeoutError):
        await python("import time; time.sleep(600)", timeout=0.05)


@posix
async def test_a_cancel_kills_the_childs_whole_group(python):
    connected = asyncio.Queue()
    async with await asyncio.start_server(lambda *ends: connected.put_nowait(ends), "127.0.0.1", 0) as server:
        address = server.sockets[0].getsockname()
        code = f"import os, socket, time; s = os.fork() or socket.create_connection({address}); time.sleep(600)"
        task = asyncio.create_task(python(code))
        reader, writer = await asyncio.wait_for(connected.get(), 30)
        task.cancel()
        await asyncio.wait([task])
        assert await asyncio.wait_for(reader.read(), 30) == b""
        writer.close()


@linux
def test_end_all_ends_daemons_and_forking_loops_but_not_the_spared_or_a_bystander(in_child):
    with subprocess.Popen(["sleep", "600"]) as bystander:
        try:
            in_child("""
                shield_self()
                spared = await processes.start(["sleep", "600"], cwd=job.workspace)
                processes.spare(spared)
                daemon = int(await sh("setsid sleep 600 >/dev/null 2>&1 & echo $!"))
                Path(job.workspace, "hop").write_text('[ $1 -lt 2000 ] && setsid sh hop $(($1 + 1)) &')
                await sh("sh hop 0 >/dev/null 2>&1")
                await processes.end_all()
                assert not Path(f"/proc/{daemon}").exists()
                assert spared.returncode is None
                spared.kill()
                await spared.wait()
                try:
                    os.waitpid(-1, os.WNOHANG)
                except ChildProcessError:
                    return
                raise AssertionError("a descendant is left")
            """)
            assert bystander.poll() is None
        finally:
            bystander.kill()


@posix
def test_without_proc_the_tree_is_found_with_ps(in_child):
    code = in_child("""
        child = await processes.start(["sleep", "600"], cwd=job.workspace)
        sys.platform = "darwin"
        await processes.end_all()
        print(await child.wait())
    """)
    assert code == "-9"
