"""GitHub's rules for where a comment on a line may sit."""

from unidiff.patch import PatchSet

from handbell.rehearsal.records import Anchor, ApiError


def find_hunk(diff: str, anchor: Anchor) -> str:
    """The hunk up to the anchor's line. A range must lie, in order, within one hunk."""
    file = next((file for file in PatchSet(diff) if file.path == anchor.path), None)
    if file is None:
        raise _unprocessable("Path could not be resolved")
    if anchor.line is None:
        return ""
    if anchor.start_line is not None and anchor.start_line >= anchor.line:
        raise _unprocessable("Start line must precede the end line")
    for hunk in file:
        numbers = [line.source_line_no if anchor.side == "LEFT" else line.target_line_no for line in hunk]
        if anchor.line in numbers:
            if anchor.start_line is not None and anchor.start_line not in numbers:
                raise _unprocessable("Start line must be part of the same hunk as the line")
            return "\n".join(str(hunk).split("\n")[: numbers.index(anchor.line) + 2])
    raise _unprocessable("Line could not be resolved")


def _unprocessable(reason: str) -> ApiError:
    return ApiError(422, "Unprocessable Entity", reason)
