"""What handbell and the helper's programs agree on."""

NAMESPACES = ("user", "mnt", "net", "ipc", "pid")  # in the order of entering
SIZE_BYTES = 4  # before each request: first the plan, then an address to listen on, or None to end the processes
READY = b"ready"
# A child's variables travel under other names, so that none, such as LD_LIBRARY_PATH, acts while it is still outside.
PREFIX = "INSIDE_"
