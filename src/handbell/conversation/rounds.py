"""Gives the agent another round for the requests that arrived after its last tool call, and keeps every answer."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace

from handbell.conversation.listener import Listener
from handbell.domain.outcome import Ending, Outcome, stopped


@dataclass
class Rounds:
    listener: Listener
    answers: list[str] = field(default_factory=list)  # of the rounds before the current one

    async def run(
        self,
        outcome: Outcome,
        resume: Callable[[Sequence[str]], Awaitable[Outcome]],
        check: Callable[[Outcome], Awaitable[Outcome]],
    ) -> Outcome:
        """`outcome` is that of the first response. The work is checked whenever no request is waiting."""
        services = self.listener.services
        while True:
            messages = self.listener.new_messages() if outcome.succeeded else []
            if not messages:
                outcome = await check(outcome)
                can_go_on = outcome.ending in (Ending.SUCCESS, Ending.UNVERIFIED)
                if not (can_go_on and (messages := await self.listener.last_messages())):
                    return outcome
            self.answers.append(outcome.answer)
            services.journal.note_answer(services.secrets.redact(_joined(self.answers)))
            outcome = await resume(messages)

    def complete(self, outcome: Outcome, last_text: str) -> Outcome:
        """The run's outcome, with the answers of all rounds."""
        if stop := self.listener.reply.stopped_by:
            outcome = stopped(stop.author.login)
        return replace(outcome, answer=_joined([*self.answers, outcome.answer or last_text]))


def _joined(answers: Sequence[str]) -> str:
    return "\n\n---\n\n".join(dict.fromkeys(filter(None, answers)))
