"""The messages of LSP itself that the server sends. A test holds this list against the code."""

from attrs import frozen


@frozen
class Standard:
    name: str
    summary: str
    answer: str | None = None  # None for a notification
    needs: str | None = None  # the client's capability


STANDARD_TO_CLIENT = (
    Standard(
        "workspace/applyEdit",
        "Changes open files, for an apply or an undo. See [Edits](#edits).",
        "`{applied, failureReason?}`",
        "workspace.applyEdit",
    ),
    Standard(
        "workspace/codeLens/refresh",
        "The lenses on task comments are out of date.",
        "null",
        "workspace.codeLens.refreshSupport",
    ),
    Standard(
        "client/registerCapability",
        "Asks once, after `initialized`, to hear of changes to role and config files. Not with `panel`.",
        "null",
        "workspace.didChangeWatchedFiles.dynamicRegistration",
    ),
    Standard(
        "window/workDoneProgress/create",
        "An agent has become active. Cancelling the progress stops it. Not with `panel`.",
        "null",
        "window.workDoneProgress",
    ),
    Standard("$/progress", "What that agent is doing.", needs="window.workDoneProgress"),
    Standard(
        "window/showMessageRequest",
        "Puts a question again, when `approval/request` was answered with null or MethodNotFound.",
        "The chosen action, or null",
    ),
    Standard("window/showDocument", "Opens the status page, after a command that asks for it.", "`{success}`"),
    Standard("window/showMessage", "A fault in a file or in the settings, or news of an agent."),
    Standard("textDocument/publishDiagnostics", "Faults in an open role file, open questions, and hints for hunks."),
    Standard("$/cancelRequest", "Withdraws a request, such as a question that no longer matters."),
)
