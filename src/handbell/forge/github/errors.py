"""The former names of `forge.errors`, until their last callers have moved."""

from handbell.forge.errors import Forbidden, NotFound
from handbell.forge.errors import ForgeError as GitHubError

__all__ = ["Forbidden", "GitHubError", "NotFound"]
