"""The loop's step for such a model."""

from anyio import to_thread

from lsp_server.models.messages import Message
from lsp_server.runtime.loop import Loop
from lsp_server.runtime.text_mode.replies import calls_in, instructions, present
from lsp_server.state.run_result import RunResult, StopRun

_CORRECTIONS = 2


class TextLoop(Loop):
    _corrections = 0

    async def step(self) -> RunResult | None:
        context, agent = self._context, self._agent
        system = instructions(context.writes)
        room = self._window * 3 // 2 - len(system)  # characters: half of the window
        own = "" if agent.role.built_in else agent.role.instructions.strip()
        for extra in filter(None, [own, self._guidance.prompt]):
            if len(extra) <= room // 4 or extra is own:
                system, room = f"{system}\n\n{extra}", room - len(extra)
        if inbox := agent.progress.inbox:
            task = "\n\n".join([*agent.progress.notes, *inbox])
            shown = await to_thread.run_sync(
                present, agent.draft, task, room, agent.config.focus, context.settings.rules
            )
            agent.sync.judge_seen(shown := await to_thread.run_sync(context.masking.result, shown))
            agent.update_progress(inbox=agent.progress.inbox[len(inbox) :], notes=(), seen=agent.sync.seen_to_store())
            self._history.append(Message("user", shown))
            self._corrections = 0
        reply, results = await self.query(system), list[Message]()
        calls = await to_thread.run_sync(calls_in, agent.draft, reply.text) if context.writes else []
        await self.execute(calls, results.append)
        if not (faults := "\n".join(result.text for result in results if result.is_error)):
            return RunResult("done", reply.text)
        if not self.has_rounds_left:
            return RunResult("maxRounds", reply.text)
        if self._corrections == _CORRECTIONS:
            raise StopRun("error", f"The model's edits could not be applied: {faults}")
        self._corrections += 1
        self._history.append(Message("user", f"This did not work:\n{faults}\nSend again only what failed, corrected."))
        return None
