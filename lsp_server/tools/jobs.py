"""The `job` tool, and keeping background commands in step with the draft."""

from functools import partial
from typing import Any, Literal

from anyio import to_thread
from attrs import evolve, frozen

from lsp_server.config.settings import SANDBOX_MODES
from lsp_server.protocol.visible import one_line
from lsp_server.sandbox.job import Job
from lsp_server.sandbox.service import Shell
from lsp_server.tools.command_report import report, writes
from lsp_server.tools.tool import Tool, ToolContext, ToolError, describer, parse_arguments, spec_of


@frozen
class _Arguments:
    id: str
    action: Literal["output", "stop"] = "output"


JOB = spec_of("job", "Read a background command's new output, or stop it.", _Arguments)


class Jobs:
    """One run's side of its shell's jobs."""

    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self._told: set[Job] = set()  # the model knows that these have ended
        self.tool = Tool(JOB, self._run, describer("Checking", "id"))

    def following(self, tool: Tool) -> Tool:
        """After each call, the jobs see what it changed, and its result tells what they did meanwhile."""
        return evolve(tool, run=partial(self._call, tool)) if self._shell.jobs else tool

    async def stop_all(self, context: ToolContext) -> bool:
        """Whether there was any."""
        running = [job for job in self._shell.jobs if job.is_running]
        await self._shell.stop(running)
        for job in running:
            context.notice(f"Stopped {job.id}, which was still running: {one_line(job.command, 200)}")
        return bool(self._shell.jobs)

    async def _call(self, tool: Tool, context: ToolContext, arguments: dict[str, Any]) -> str:
        now, shell = SANDBOX_MODES.index(context.settings.sandbox_mode), self._shell
        before = await shell.stop([job for job in shell.jobs if SANDBOX_MODES.index(job.mode) > now])
        text = await tool.run(context, arguments)
        notes = [f"By a job: {note}" for note in writes(context, before + await shell.sync())]
        ended = [job for job in shell.jobs if not job.is_running and job not in self._told]
        return "\n".join([text, *notes, *map(self._state, ended)])

    async def _run(self, context: ToolContext, given: dict[str, Any]) -> str:
        call, jobs = parse_arguments(given, _Arguments), self._shell.jobs
        if not (job := next((job for job in jobs if job.id == call.id), None)):
            known = f"You have {', '.join(job.id for job in jobs)}." if jobs else "Jobs end when you give a report."
            raise ToolError(f"There is no job {call.id!r:.100}. {known}")
        collected = await self._shell.stop([job] if call.action == "stop" else [])
        output = job.output.take(whole=not job.is_running).replace(str(job.cwd), str(context.draft.root))
        return await to_thread.run_sync(report, context, output, [self._state(job), *writes(context, collected)])

    def _state(self, job: Job) -> str:
        if job.is_running:
            return f"{job.id} is still running."
        self._told.add(job)
        return f"{job.id} was stopped." if job.exit_code is None else f"{job.id} ended with exit code {job.exit_code}."
