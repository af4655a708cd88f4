"""One rehearsal, from the user's checkout to what the step did."""

import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path
from shlex import quote

import typer
import yaml
from rich.markdown import Markdown

from handbell.cli.console import out
from handbell.cli.diagnostics import refusal
from handbell.cli.trial import views
from handbell.cli.trial.from_user import UserCheckout, model_variables, network_variables
from handbell.cli.trial.make_event import ThreadUrl, make_events
from handbell.cli.trial.options import Options
from handbell.cli.trial.select_step import SelectedStep, find_steps, select_step
from handbell.cli.trial.views import BranchDiff, Effects
from handbell.cli.workflows import repository_root
from handbell.rehearsal.bare import LocalGit
from handbell.rehearsal.github import LocalGitHub
from handbell.rehearsal.runner import ActionResult, LocalRunner, Running
from handbell.rehearsal.script import ModelRequest, Reply, ScriptedModel, bash, call, say
from handbell.rehearsal.step import LogReader
from handbell.sandbox.confinement import shield_self


def rehearse(options: Options) -> bool:
    """Whether the step succeeded."""
    if options.demo:
        return _run_demo(options)
    # One new file is change enough for `verify` to run and for a branch to be pushed.
    steps = call("Write", file_path="rehearsal.txt", content="Scripted.\n"), say("*Written by a scripted model.*")
    with ScriptedModel(*steps) if options.scripted else nullcontext() as script:
        return _run_trial(Path.cwd(), options, script)


def _run_demo(options: Options) -> bool:
    """An ordinary rehearsal, in a small repository with a bug."""
    demo = yaml.safe_load(Path(__file__).with_name("demo.yml").read_bytes())

    def fix_check_and_commit(asked: ModelRequest) -> Reply:
        reply = call("Edit", **demo["edits"][0]) + call("Edit", **demo["edits"][1])
        if "run_check" in asked.prompt:  # without a sandbox the agent may run no tests, and only `verify` runs them
            reply += call("mcp__checks__run_check", command="python3 -m unittest", tests=["test_bills.py"])
        return reply + bash('git commit -am "Share out the left-over cents of a bill"')

    read = call("Read", file_path="bills.py") + call("Read", file_path="test_bills.py")
    model = nullcontext() if options.live else ScriptedModel(read, fix_check_and_commit, say(demo["answer"]))
    with tempfile.TemporaryDirectory(prefix="handbell-demo-") as folder, model as script:
        git = LocalGit(Path(folder))
        for name, text in demo["files"].items():
            (git.path / name).parent.mkdir(parents=True, exist_ok=True)
            (git.path / name).write_bytes(text.encode())
        git("init", "--initial-branch=main")
        git("remote", "add", "origin", "https://example.com/demo/bills")
        git("add", "--all")
        git("commit", "--message", "Split a bill between people")
        options.issue, options.comment = demo["issue"], demo["comment"]
        return _run_trial(git.path, options, script)


def _run_trial(start: Path, options: Options, script: ScriptedModel | None) -> bool:
    shield_self()  # this process has the user's whole environment, and may come to hold their GitHub token
    for interruption in (signal.SIGINT, signal.SIGTERM):  # either must cancel the step, not leave it running
        signal.signal(interruption, signal.default_int_handler)
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # so must a closed terminal
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    source = UserCheckout(repository_root(start))
    steps = find_steps(source.root, options)
    name = ThreadUrl(options.url).repository if options.url else source.name
    with (
        tempfile.TemporaryDirectory(prefix="handbell-", ignore_cleanup_errors=True) as folder,
        LocalGitHub(Path(folder, "github"), name, source.default_branch) as github,
    ):
        runner = LocalRunner(Path(folder), github)
        try:
            selected = select_step(steps, make_events(options, source, github), github, options)
            return _run_step(selected, runner, options, script)
        except subprocess.CalledProcessError as error:
            raise refusal("copy_failed", said=error.stderr.decode(errors="replace").strip()) from error


def _run_step(selected: SelectedStep, runner: LocalRunner, options: Options, script: ScriptedModel | None) -> bool:
    if script:
        variables = script.variables | {"ANTHROPIC_API_KEY": script.key, "ANTHROPIC_MODEL": "a-scripted-model"}
    else:
        variables = network_variables() | model_variables(selected.cloud)
    variables["HANDBELL_REHEARSAL"] = "true"  # which asks for the sandbox wherever it can be had
    (temporary := runner.folder / "tmp").mkdir()  # else the user's temporary files would count as an earlier step's
    variables["TMPDIR"] = str(temporary)
    job, inputs = selected.prepare(runner, **variables)
    views.show_start(selected, is_scripted=bool(script))
    if not (script or options.yes) and sys.stdin.isatty():
        typer.confirm("Start?", default=True, abort=True)

    effects = Effects(runner.github, job)
    views.show(views.heading("Log (scripted model)" if script else "Log"))
    result = _watch(Running(job, inputs, LogReader(views.LogView(unfold=options.verbose))).start(), effects)
    changes = effects.changes()
    views.show_results(effects, changes, result)
    if options.verbose or inputs.get("dry_run", "").strip().lower() == "true":
        views.show(views.heading("Step summary"), Markdown(result.summary))
    out.show("trial_end.txt", result=result, is_scripted=bool(script), verbose=options.verbose)
    _save_files(options, changes, result)
    return result.conclusion == "success"


def _watch(running: Running, effects: Effects) -> ActionResult:
    """The first Ctrl-C cancels as GitHub would, so that the work is still delivered. The second kills."""
    with views.progress(effects):
        for stop in (running.cancel, running.kill):
            try:
                return running.wait()
            except KeyboardInterrupt:
                stop()
        return running.wait()


def _save_files(options: Options, changes: list[BranchDiff], result: ActionResult) -> None:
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
        raise refusal("unwritable", error=error) from error
