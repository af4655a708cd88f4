"""What handbell and the helper's programs agree on."""

NAMESPACES = ("user", "mnt", "net", "ipc", "pid")  # in the order of entering
SIZE_BYTES = 4  # before the plan
READY, END_PROCESSES = b"ready", b"e"
# A child's variables travel under other names, so that none, such as LD_LIBRARY_PATH, acts while it is still outside.
PREFIX = "INSIDE_"
