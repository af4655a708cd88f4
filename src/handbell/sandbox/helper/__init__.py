"""The two programs behind the sandbox: `build` makes the namespaces, and `enter` starts a child in them.

They run as processes of their own, one of them perhaps as root. They import only a few quick modules of the standard
library, and each other by relative name, since they run from a copy that the agent cannot change.
"""
