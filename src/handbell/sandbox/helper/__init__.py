"""The two programs behind the sandbox: `build` makes the namespaces, and `enter` starts a child in them.

They run as processes of their own, one of them perhaps as root. They import only a few quick modules of the standard
library, and each other by relative name, since they run from a copy that the agent cannot change.
"""

NAMESPACES = ("user", "mnt", "net", "ipc", "pid")  # in the order of entering
SIZE_BYTES = 4  # before each request: first the plan, then an address to listen on, or None to end the processes
READY = b"ready"
# A child's variables travel under other names, so that none, such as LD_LIBRARY_PATH, acts while it is still outside.
PREFIX = "INSIDE_"
