"""Proves a new sandbox from inside, with a child that is started as the agent's are."""

import os
from pathlib import Path

from handbell.domain.job import Job
from handbell.runner.processes import Processes
from handbell.sandbox.namespaces import Namespaces, SandboxUnavailable

CHECK_SECONDS = 10
# Only what the shell has built in. Each line that it prints is a fault.
_SCRIPT = """
status() {
  while read -r name value; do [ "$name $value" = "$1: $2" ] && return; done </proc/self/status
  false
}
status CapBnd 0000000000000000 && status CapPrm 0000000000000000 || echo "a child has capabilities"
status NoNewPrivs 1 || echo "a child can gain privileges"
status Seccomp 2 || echo "system calls are not filtered"
while read -r device rest; do
  case $device in Iface | lo) ;; *) echo "there is a route out" ;; esac
done </proc/net/route
[ $$ = 2 ] || echo "the machine's processes are visible"
[ -e "$HIDDEN" ] && echo "a hidden file is visible"
[ -w "$READ_ONLY" ] && echo "handbell's own folder can be changed"
[ -w "$WRITABLE" ] || echo "the workspace cannot be changed"
echo shared >"$SHARED"
echo private >"$PRIVATE"
"""


async def check(namespaces: Namespaces, job: Job, *, hidden: Path) -> None:
    """`hidden` is a file that exists, and must not be visible."""
    name = f"handbell-check-{os.urandom(8).hex()}"
    shared, private = job.scratch / name, Path("/run", name)
    paths = {"HIDDEN": hidden, "READ_ONLY": job.folder, "WRITABLE": job.workspace, "SHARED": shared, "PRIVATE": private}
    processes = Processes({}, namespaces)
    env = {name: str(path) for name, path in paths.items()}
    try:
        done = await processes.run(["/bin/sh", "-c", _SCRIPT], cwd=job.workspace, env=env, timeout=CHECK_SECONDS)
    except TimeoutError:
        raise SandboxUnavailable("the self-check did not end") from None
    faults = (done.stdout + done.stderr).decode(errors="replace").splitlines()
    if not shared.exists():
        faults.append("what should last does not")
    if os.path.lexists(private):
        faults.append("what should be thrown away lasts")
    shared.unlink(missing_ok=True)
    if faults:
        raise SandboxUnavailable(f"the self-check failed: {faults[0]}")
