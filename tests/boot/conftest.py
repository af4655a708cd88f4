"""The same runner's folders and git as for the tests of child processes."""

from sandbox.conftest import git, header, job, log, variables  # noqa: F401
