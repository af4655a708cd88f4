"""Gives the agent another round for the requests that arrived after its last tool call, and keeps every answer."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace

from handbell.conversation.listener import Listener
from handbell.domain.outcome import Ending, Outcome, stopped


@dataclass
class Rounds:
    listener: Listener
    answers: list[str] = field(default_factory=list)  # the final messages before the current response

    async def run(
        self,
        outcome: Outcome,
        resume: Callable[[Sequence[str]], Awaitable[Outcome]],
        check: Callable[[Outcome], Awaitable[Outcome]],
    ) -> Outcome:
        """`outcome` is that of the first response. The work is checked whenever no request is waiting."""
        while True:
            messages = self.listener.new_messages() if outcome.succeeded else []
            if not messages:
                outcome = await check(outcome)
                self.keep_answer(outcome.answer)  # the run may be killed during its last look at the thread
                can_go_on = outcome.ending in (Ending.SUCCESS, Ending.UNVERIFIED)
                if not (can_go_on and (messages := await self.listener.last_messages())):
                    return outcome
            outcome = await resume(messages)

    def keep_answer(self, answer: str) -> None:
        """Called before every later response, whether that is for a request or for a repair."""
        services = self.listener.services
        services.journal.note_answer(services.secrets.redact(self._after_earlier(answer)))
        self.answers.append(answer)

    def complete(self, outcome: Outcome, last_text: str) -> Outcome:
        """The run's outcome, with the answers of all rounds."""
        if stop := self.listener.reply.stopped_by:
            outcome = stopped(stop.author.login)
        return replace(outcome, answer=self._after_earlier(outcome.answer or last_text))

    def _after_earlier(self, answer: str) -> str:
        """A repair's answer replaces the one before it only in a run that has a single request."""
        earlier = self.answers if self.listener.reply.taken else []
        return "\n\n---\n\n".join(dict.fromkeys(filter(None, [*earlier, answer])))
