"""Acknowledge: the first sign of life."""

from handbell.stages.state import Request


async def acknowledge(request: Request) -> None:
    """Also the proof that the token may write, before the model is paid for."""
    if request.reply and request.mode.comments:
        await request.reply.show_progress()
