import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from handbell.domain.errors import Problem
from handbell.git.signing import ssh_signer
from handbell.runner.processes import Processes

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs OpenSSH's agent on a Unix socket")


@pytest.fixture
def keygen(tmp_path):
    def make(passphrase=""):
        path = tmp_path / f"key{passphrase}"
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-a", "1", "-N", passphrase, "-f", path], check=True)
        private, public = path.read_text(), path.with_suffix(".pub").read_text()
        path.unlink()
        return private, public

    return make


@pytest.fixture
def processes(job):
    return Processes({"PATH": job.variable("PATH")})


@pytest.mark.parametrize("pasted", [str, lambda key: "\ufeff" + key.strip().replace("\n", " \r\n  ")])
async def test_commits_are_signed_by_a_key_that_is_never_on_disk(keygen, pasted, processes, job, git, tmp_path):
    private, public = keygen()
    async with ssh_signer(pasted(private), processes, job) as signer:
        git(
            *(f for pair in signer.git_config.items() for f in ("-c", "=".join(pair))),
            "commit",
            "--allow-empty",
            "-m",
            "Sign",
            env=signer.env,
        )
        files = [path for path in tmp_path.rglob("*") if path.is_file()]
        assert not any(private.splitlines()[3].encode() in path.read_bytes() for path in files)
    (tmp_path / "signers").write_text(f"ada@example.com {public}")
    assert git("-c", f"gpg.ssh.allowedSignersFile={tmp_path}/signers", "log", "-1", "--format=%G?") == "G"
    assert not Path(signer.env["SSH_AUTH_SOCK"]).parent.exists()


async def test_a_long_folder_does_not_break_the_socket(keygen, processes, job):
    folder = job.folder / ("long" * 30)
    folder.mkdir()
    async with ssh_signer(keygen()[0], processes, replace(job, folder=folder)) as signer:
        assert Path(signer.env["SSH_AUTH_SOCK"]).is_socket()


async def test_a_wrong_key_is_named(keygen, processes, job):
    private, public = keygen()
    wrong = {"a public key": public, "needs a passphrase": keygen("hunter2")[0], "did not take": private[:150]}
    for cause, key in wrong.items():
        with pytest.raises(Problem, match=cause):
            async with ssh_signer(key, processes, job):
                pass


async def test_a_missing_ssh_agent_is_named(keygen, job):
    with pytest.raises(Problem, match="needs `ssh-agent`"):
        async with ssh_signer(keygen()[0], Processes({"PATH": str(job.workspace)}), job):
            pass


def test_the_key_works_in_a_strangers_run_and_after_its_processes_have_ended(keygen, in_child):
    signature = in_child(f"""
        from handbell.git.signing import ssh_signer
        async with ssh_signer({keygen()[0]!r}, processes, job) as signer:
            processes.env.update(signer.env)
            processes, _ = confine(processes, job, may_sudo=False, untrusted_actor=True, writable=[])
            await processes.end_all()
            print(await sh("echo text | ssh-keygen -Y sign -n git -f " + signer.git_config["user.signingkey"]))
    """)
    assert "BEGIN SSH SIGNATURE" in signature
