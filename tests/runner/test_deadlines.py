import asyncio

import pytest

from handbell.runner.deadlines import Deadlines


async def test_a_cancel_shortens_the_limits_that_are_open_and_those_to_come():
    deadlines = Deadlines()
    asyncio.get_running_loop().call_soon(deadlines.cancel)
    for _ in range(2):
        with pytest.raises(TimeoutError):
            async with deadlines.limit(None, after_cancel=0):
                await asyncio.Event().wait()


async def test_work_that_is_no_longer_waited_for_goes_on():
    deadlines, go = Deadlines(), asyncio.Event()
    work = asyncio.create_task(go.wait())
    deadlines.cancel()
    assert not await deadlines.wait(work, after_cancel=0)
    go.set()
    assert await deadlines.wait(work, after_cancel=60)
