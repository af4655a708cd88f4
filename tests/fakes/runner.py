"""The local runner, with what only tests need: the gate step, a kept log, and inputs that every run shares."""

import json
from dataclasses import dataclass, field

from handbell.rehearsal.checkout import Checkout
from handbell.rehearsal.runner import ActionResult, LocalJob, LocalRunner, Running
from handbell.rehearsal.step import LogReader
from handbell.runner.inputs import PREFIX, RETIRED

STEP_SECONDS = 90
_USUAL_CHECKOUT = Checkout()


class JobLog(LogReader):
    def __init__(self, watch=None):
        super().__init__(self._keep)
        self.raw = []  # as the steps wrote it
        self.lines = []
        self._watch = watch

    def __str__(self):
        return "\n".join(map(_text, self.lines))

    def said(self, command):
        return [line.text for line in self.lines if line.command == command]

    def feed(self, raw):
        self.raw.append(raw)
        super().feed(raw)

    def _keep(self, line):
        self.lines.append(line)
        if self._watch:
            self._watch(_text(line))


def _text(line):
    return f"::{line.command}::{line.text}" if line.command else line.text


@dataclass(frozen=True, kw_only=True)
class Result(ActionResult):
    log: JobLog = field(repr=False)
    exported: dict[str, str] = field(repr=False)  # through GITHUB_ENV
    job: "FakeJob" = field(repr=False)

    @property
    def errors(self):
        return self.log.said("error")

    @property
    def warnings(self):
        return self.log.said("warning")

    @property
    def notices(self):
        return self.log.said("notice")


class GatedRun(Running):
    """Starts with the gate step, as the action does. If that ends the run, no other step follows."""

    def start(self):
        always = any(self._variables.get(PREFIX + name.upper()) for name in ("prompt", "prompt_file", *RETIRED))
        self._start_step("boot.gate", HANDBELL_ALWAYS=json.dumps(always)).wait(None)
        outputs = self._assigned("GITHUB_OUTPUT")
        self._variables["HANDBELL_FOLDER"] = outputs.get("folder", "")
        return super().start() if "proceed" in outputs else self

    def wait(self, timeout=STEP_SECONDS):
        return Result(**vars(super().wait(timeout)), log=self.log, exported=self._assigned("GITHUB_ENV"), job=self.job)

    def recover(self, timeout=STEP_SECONDS):
        if "proceed" in self._assigned("GITHUB_OUTPUT"):
            super().recover(timeout)


@dataclass(kw_only=True)
class FakeJob(LocalJob):
    """Whatever earlier steps would have done, do it to this."""

    runner: "FakeRunner"

    def start(self, **inputs):
        """An input that is not text is given as JSON. `github_token` is the job's unless it is given, even as ""."""
        given = {"github_token": self.token, **self.runner.inputs, **inputs}
        texts = {name: value if isinstance(value, str) else json.dumps(value) for name, value in given.items()}
        self.runner.started.append(GatedRun(self, texts, JobLog(self.runner.watch)))
        return self.runner.started[-1].start()

    def run(self, **inputs):
        return self.start(**inputs).wait()


class FakeRunner(LocalRunner):
    def __init__(self, folder, github, inputs=(), variables=(), watch=None):
        super().__init__(folder, github)
        self.inputs = dict(inputs)  # of every use of the action
        self.variables = dict(variables)  # of every job
        self.watch = watch  # called with each line of the log
        self.started = []

    def run(self, event, **inputs):
        """A new job with the usual checkout, and one use of the action."""
        return self.job(event).run(**inputs)

    def job(self, event, checkout=_USUAL_CHECKOUT, *, env=None, **options):
        job = FakeJob(**vars(super().job(event, checkout, **options)), runner=self)
        (temporary := job.temp.with_name("tmp")).mkdir()  # or the run would search the machine's own
        job.variables |= {"TMPDIR": str(temporary)} | self.variables | (env or {})
        return job
