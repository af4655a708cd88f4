"""What the action's `run` step does before it imports the rest: it starts a fetch, and keeps a cancel for later."""

import gc
import os
import signal
from typing import NoReturn

from handbell.boot.prefetch import start_prefetch


def main() -> NoReturn:
    gc.set_threshold(50_000)  # by default a tenth of the imports goes to collections that find nothing
    cancels: list[int] = []
    for cancel in (signal.SIGINT, signal.SIGTERM):
        signal.signal(cancel, lambda number, _: cancels.append(number))
    prefetch = start_prefetch(os.environ)
    from handbell.main import main  # takes as long as the fetch does

    main(prefetch=prefetch, early_cancels=cancels)
