"""What the tests add to the local GitHub, runner and scripted model that `handbell try` uses."""

from fakes.ci import Check, WorkflowJob, completed
from fakes.git import FakeGit
from fakes.github import FakeGitHub
from fakes.internet import LocalInternet
from fakes.model import Fail, FakeModel, Hang, update_comment
from fakes.runner import FakeRunner, JobLog

__all__ = [
    "Check", "Fail", "FakeGit", "FakeGitHub", "FakeModel", "FakeRunner", "Hang", "JobLog", "LocalInternet",
    "WorkflowJob", "completed", "update_comment",
]  # fmt: skip
