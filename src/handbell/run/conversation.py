"""Connects a run to the others on its thread: before its comment, and while the agent works."""

import asyncio
from dataclasses import replace

from handbell.conversation.handover import after_other_runs, listens, wait_for_other_runs
from handbell.conversation.listener import Listener
from handbell.events.request import Request
from handbell.forge.connect import connect
from handbell.run.connection import Connection
from handbell.run.facts import Facts
from handbell.runner.services import Services


async def take_turn(services: Services, request: Request, connection: Connection) -> tuple[Request, Connection]:
    """Raises `Skip` if another run has the request. The thread is on its way since the check of access began."""
    reply, forge, reading = connection.reply, connection.forge, connection.thread
    if not (reply and forge and reading and request.mode.has_tracking_comment):
        return request, connection
    if not request.inputs.prompt:
        reply.claim(listens=listens(request))
    if not (request.event.post and request.mode.trigger):
        return request, connection
    thread = await asyncio.shield(reading)
    waiting = asyncio.create_task(wait_for_other_runs(request, forge, thread, services.log))
    return after_other_runs(request, await waiting), replace(connection, thread=waiting)


def make_listener(services: Services, request: Request, connection: Connection, facts: Facts) -> Listener | None:
    if not (listens(request) and connection.reply and connection.token and facts.thread):
        return None
    forge = connect(services.http, services.job, connection.token, gate=connection.gate)
    return Listener(services, request, forge, connection.reply, facts.thread, facts.nonce)
