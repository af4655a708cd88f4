"""Whether the files on disk have changed, asked while the agent's session is open."""

from collections.abc import Sequence

from handbell.checkout.state import Checkout, snapshot
from handbell.domain.ledger import Edited
from handbell.git.trees import changes
from handbell.work.collector import made_here
from handbell.work.new_files import sort_new_files
from handbell.work.submodules import changed_submodules


async def has_changes(found: Checkout, edits: Sequence[Edited]) -> bool:
    """Whether the checkout holds work, in agent mode, where a file that a command left counts too."""
    git = found.git
    new = await sort_new_files(found, edits, finished=False)
    tree = await snapshot(git, add=new.kept)
    if not await changes(git, found.tree, tree):
        return bool([each async for each in changed_submodules(found)])
    if await changes(git, "HEAD", tree):
        return True
    return bool(await made_here(git, [await git("rev-parse", "HEAD")]))  # else it only looked at another commit
