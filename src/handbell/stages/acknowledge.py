"""Acknowledge: the first sign of life."""

from handbell.connection import Connection
from handbell.request import Request


async def acknowledge(request: Request, connection: Connection) -> None:
    """Also the proof that the token may write, before the model is paid for."""
    if connection.reply and request.mode.has_tracking_comment:
        await connection.reply.show_progress()
