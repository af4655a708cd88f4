"""Claude Code as a teammate on GitHub issues and pull requests."""

__version__ = "0.3.0"

# The gate imports this package for every event, so not even `typing` is imported here.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from handbell.tools.custom.function import tool as tool
else:

    def __getattr__(name):
        if name != "tool":
            raise AttributeError(f"module 'handbell' has no attribute {name!r}")
        from handbell.tools.custom.function import tool

        return tool
