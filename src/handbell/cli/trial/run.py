"""One rehearsal, from the user's checkout to what the step did."""

import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from shlex import quote

import typer
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from handbell.cli.console import out
from handbell.cli.trial import views
from handbell.cli.trial.effects import BranchDiff, Effects
from handbell.cli.trial.make_event import make_events
from handbell.cli.trial.mirror import ThreadUrl
from handbell.cli.trial.options import EventOptions, RunOptions, StepOptions
from handbell.cli.trial.select_step import SelectedStep, find_steps, select_step
from handbell.cli.trial.user_checkout import UserCheckout
from handbell.cli.trial.user_variables import model_variables, network_variables
from handbell.cli.workflows import repository_root
from handbell.domain.errors import Problem
from handbell.rehearsal.github import LocalGitHub
from handbell.rehearsal.runner import ActionResult, LocalRunner, Running
from handbell.rehearsal.script import ScriptedModel
from handbell.rehearsal.step import LogReader
from handbell.sandbox.confinement import shield_self

_SCRIPTED = "scripted: it shows how a run works, not what Claude would do (--live uses the real one)"
_CAUTION = (
    "The agent's commands will run on this machine. If the log says that there is no sandbox, as on any system but "
    "Linux, they can reach whatever you can."
)


def run_trial(
    start: Path, target: StepOptions, described: EventOptions, options: RunOptions, script: ScriptedModel | None = None
) -> bool:
    """Whether the step succeeded."""
    shield_self()  # this process has the user's whole environment, and may come to hold their GitHub token
    for interruption in (signal.SIGINT, signal.SIGTERM):  # either must cancel the step, not leave it running
        signal.signal(interruption, signal.default_int_handler)
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # so must a closed terminal
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    source = UserCheckout(repository_root(start))
    steps = find_steps(source.root, target)
    name = ThreadUrl.parse(described.url).repository if described.url else source.name
    with (
        tempfile.TemporaryDirectory(prefix="handbell-", ignore_cleanup_errors=True) as folder,
        LocalGitHub(Path(folder, "github"), name, source.default_branch) as github,
    ):
        runner = LocalRunner(Path(folder), github)
        try:
            selected = select_step(steps, make_events(described, source, github), github, target)
            return _run_step(selected, runner, options, script)
        except subprocess.CalledProcessError as error:
            cause = f"git could not make the rehearsal's copy: {error.stderr.decode(errors='replace').strip()}"
            raise Problem(cause, "Fetch the commits that the event and the workflow name.") from error


def _run_step(selected: SelectedStep, runner: LocalRunner, options: RunOptions, script: ScriptedModel | None) -> bool:
    if script:
        variables = script.variables | {"ANTHROPIC_API_KEY": script.key, "ANTHROPIC_MODEL": "a-scripted-model"}
    else:
        variables = network_variables() | model_variables(selected.cloud)
    variables["HANDBELL_REHEARSAL"] = "true"  # which asks for the sandbox wherever it can be had
    (temporary := runner.folder / "tmp").mkdir()  # else the user's temporary files would count as an earlier step's
    variables["TMPDIR"] = str(temporary)
    job, inputs = selected.prepare(runner, **variables)
    views.show(*views.introduction(selected, _SCRIPTED if script else "the real one, at your expense"))
    views.show(Text(f"\n{_CAUTION}", "yellow"))
    if not (script or options.confirmed) and sys.stdin.isatty():
        typer.confirm("Start?", default=True, abort=True)

    effects = Effects(runner.github, job)
    views.show(views.heading("Log (scripted model)" if script else "Log"))
    result = _watch(Running(job, inputs, LogReader(views.LogView(unfold=options.verbose))).start(), effects)
    changes = effects.changes()
    views.show(*views.results(effects, changes, result))
    if options.verbose or inputs.get("dry_run", "").strip().lower() == "true":
        views.show(*views.summary(result))
    views.show(views.conclusion(result, is_scripted=bool(script)))
    _save_files(options, changes, result)
    return result.conclusion == "success"


def _watch(running: Running, effects: Effects) -> ActionResult:
    """The first Ctrl-C cancels as GitHub would, so that the work is still delivered. The second kills."""
    spinner = Spinner("dots", Text("Ctrl-C cancels", "dim"))
    with Live(console=out, get_renderable=lambda: views.progress(effects, spinner), transient=True):
        for stop in (running.cancel, running.kill):
            try:
                return running.wait()
            except KeyboardInterrupt:
                stop()
        return running.wait()


def _save_files(options: RunOptions, changes: list[BranchDiff], result: ActionResult) -> None:
    transcript = result.outputs.get("execution_file")
    try:
        if options.patch and changes:
            options.patch.write_bytes(changes[-1].patch)
            out.print(f"To take the changes: git apply {quote(str(options.patch))}", soft_wrap=True)
        elif options.patch:
            out.say(f"Nothing was changed, so {options.patch} was not written.")
        if options.transcript and transcript:
            shutil.copyfile(transcript, options.transcript)
            out.print(f"To see what the agent did: handbell report {quote(str(options.transcript))}", soft_wrap=True)
    except OSError as error:
        raise Problem(f"{error.filename} cannot be written: {error.strerror}.", "Name another file.") from error
