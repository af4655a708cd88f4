import pytest

from handbell.agent.transcript import Transcript
from handbell.delivery.deliverables import Deliverables, Delivery
from handbell.domain.inputs import Inputs
from handbell.domain.outcome import CANCELLED
from handbell.events.parse import parse_event
from handbell.events.request import Request, choose_mode
from handbell.rehearsal import events
from handbell.runner.steps import DeliverySteps


@pytest.fixture
async def delivery(github, job, services, log):
    """Of a cancelled run on the first issue."""
    mention = events.mention(github, "@claude go")
    event, inputs = parse_event(mention.name, mention.payload, mention.actor), Inputs()
    request = Request(inputs=inputs, event=event, mode=choose_mode(event, inputs))
    run = Deliverables(Transcript(job.temp / "transcript.json", log), request=request)
    return Delivery(services=services, run=run, agents_outcome=CANCELLED, steps=DeliverySteps(services))
