"""The same runner's folders and git as for the tests of child processes."""

from sandbox.conftest import git, header, job, variables  # noqa: F401
