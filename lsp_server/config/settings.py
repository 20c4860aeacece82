"""The one schema of settings, in Codex's spelling."""

from collections.abc import Mapping
from typing import Any, Literal

from attrs import Factory, field, frozen

from lsp_server.config.naming import Naming
from lsp_server.config.rules import Rule
from lsp_server.protocol import limits
from lsp_server.protocol.types import ApprovalPolicy, SandboxMode

_SHORTEST_KEY = 8  # a shorter value is a placeholder, and would be found inside harmless text

WireApi = Literal["chat", "responses", "anthropic"]
ToolCalls = Literal["native", "text"]
SandboxBackend = Literal["auto", "overlay", "copy", "none"]
Source = Literal[
    "codex_rules",
    "claude_settings",
    "claude_instructions",
    "claude_skills",
    "claude_commands",
    "claude_roles",
    "mcp_json",
    "vscode_mcp",
    "copilot_instructions",
    "copilot_skills",
    "copilot_prompts",
    "copilot_roles",
    "cursor_rules",
    "opencode_roles",
]
ToolApproval = Literal["auto", "prompt", "writes", "approve"]

SANDBOX_MODES: tuple[SandboxMode, ...] = ("read-only", "workspace-write", "danger-full-access")  # narrowest first
APPROVAL_POLICIES: tuple[ApprovalPolicy, ...] = ("untrusted", "on-request", "never")  # strictest first
VENDORS = ("openai", "anthropic")
ON_THIS_MACHINE = ("ollama", "lmstudio", "local")
BUILT_IN_PROVIDERS = (*VENDORS, *ON_THIS_MACHINE)
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra")


@frozen
class ProviderAuth:
    """A program that prints a bearer token."""

    command: str
    args: tuple[str, ...] = ()
    cwd: str | None = None
    timeout_ms: int = 5000
    refresh_interval_ms: int = 300_000


@frozen
class Price:
    """In dollars for a million tokens."""

    input: float
    output: float
    cached_input: float | None = None


@frozen
class Provider:
    base_url: str | None = None
    wire_api: WireApi = "responses"
    env_key: str | None = None
    api_key: str | None = field(default=None, repr=False)
    http_headers: dict[str, str] = field(factory=dict, repr=False)
    env_http_headers: dict[str, str] = Factory(dict)
    query_params: dict[str, str] = Factory(dict)
    auth: ProviderAuth | None = None
    request_max_retries: int | None = None
    stream_max_retries: int = 5
    stream_idle_timeout_ms: int = 300_000


@frozen
class ModelEntry:
    provider: str | None = None
    model: str | None = None
    capable_model: int | None = None
    context_window: int | None = None
    max_tokens: int | None = None
    tool_calls: ToolCalls | None = None
    reasoning_effort: str | None = None
    price: Price | None = None
    images: bool | None = None


@frozen
class McpTool:
    approval_mode: ToolApproval | None = None


@frozen
class McpServer:
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(factory=dict, repr=False)
    env_vars: tuple[str, ...] = ()
    cwd: str | None = None
    url: str | None = None
    bearer_token_env_var: str | None = None
    http_headers: dict[str, str] = field(factory=dict, repr=False)
    env_http_headers: dict[str, str] = Factory(dict)
    enabled: bool = True
    required: bool = False
    startup_timeout_sec: float = 10
    tool_timeout_sec: float = 60
    enabled_tools: tuple[str, ...] | None = None
    disabled_tools: tuple[str, ...] = ()
    default_tools_approval_mode: ToolApproval | None = None
    tools: dict[str, McpTool] = Factory(dict)
    from_project: bool = False  # set by the loader, never by a file: such an entry gets no provider's key
    expands_variables: bool = False  # likewise: its texts may hold `${NAME}`


@frozen
class LanguageServer:
    """What is left out comes from the preset of the same id."""

    command: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    enabled: bool = True
    initialization_options: dict[str, Any] = Factory(dict)
    settings: dict[str, Any] = Factory(dict)


@frozen
class SkillSwitch:
    name: str | None = None
    path: str | None = None
    enabled: bool = True


@frozen
class Skills:
    config: tuple[SkillSwitch, ...] = ()


@frozen
class WorkspaceWrite:
    writable_roots: tuple[str, ...] = ()
    network_access: bool = False


@frozen
class EnvironmentPolicy:
    inherit: Literal["all", "core", "none"] = "all"
    ignore_default_excludes: bool = False
    exclude: tuple[str, ...] = ()
    set: dict[str, str] = field(factory=dict, repr=False)
    include_only: tuple[str, ...] = ()
    filters: dict[str, Literal["include", "exclude"]] = Factory(dict)

    def filtered(self, kind: str) -> tuple[str, ...]:
        return tuple(pattern for pattern, each in self.filters.items() if each == kind)


@frozen
class AgentSettings:
    enabled: bool = True
    max_concurrent_threads_per_session: int = 3
    max_rounds: int = 0
    max_depth: int = 1
    max_spawns: int = 64
    token_budget: int = 0
    cost_budget_usd: float = 0
    default_subagent_model: str | None = None
    default_subagent_reasoning_effort: str | None = None
    interrupt_message: bool = True


@frozen
class ExternalAgent:
    name: str
    kind: Literal["codex", "claude-code"] | None = None
    command: tuple[str, ...] | None = None
    permission: Literal["read-only", "accept-edits", "auto"] = "read-only"
    model: str | None = None
    timeout_secs: float | None = None
    env_vars: tuple[str, ...] = ()  # variables with keys that it gets, beyond those of its kind
    state_dirs: tuple[str, ...] = ()  # folders that hold its login and sessions, beyond that of its kind
    enabled: bool = True
    from_project: bool = False  # as for an MCP server


@frozen
class Subagent:
    external: tuple[ExternalAgent, ...] = ()


@frozen
class DaemonSettings:
    idle_timeout_sec: float = 600


@frozen
class Settings:
    model: str | None = None
    model_provider: str | None = None
    model_reasoning_effort: str | None = None
    model_context_window: int | None = None
    model_providers: dict[str, Provider] = Factory(dict)
    models: dict[str, ModelEntry] = Factory(dict)
    local_model: str | None = None
    sandbox_mode: SandboxMode = "workspace-write"
    sandbox_workspace_write: WorkspaceWrite = WorkspaceWrite()
    sandbox_backend: SandboxBackend = "auto"
    approval_policy: ApprovalPolicy = "on-request"
    interactive: bool = True
    auto_apply: bool = False
    verify: str | None = None
    is_verify_withheld: bool = False  # set by the loader: a trusted project's check awaits new trust
    trusted: bool | None = None
    mcp_servers: dict[str, McpServer] = Factory(dict)
    language_servers: dict[str, LanguageServer] = Factory(dict)
    skills: Skills = Skills()
    shell_environment_policy: EnvironmentPolicy = EnvironmentPolicy()
    agents: AgentSettings = AgentSettings()
    subagent: Subagent = Subagent()
    daemon: DaemonSettings = DaemonSettings()
    project_doc_max_bytes: int = limits.INSTRUCTIONS_BYTES
    project_doc_fallback_filenames: tuple[str, ...] = ()
    ignored_sources: tuple[Source, ...] = ()
    rules: tuple[Rule, ...] = ()  # from other tools' files
    naming: Naming = field(default=Naming(), eq=False)  # set by the loader, never by a file

    @property
    def why_nobody_is_asked(self) -> str | None:
        if self.approval_policy == "never":
            return "It needs approval, and approval_policy is never."
        return None if self.interactive else "It needs approval, and there is nobody to ask (interactive is false)."

    @property
    def key_variables(self) -> frozenset[str]:
        """The environment variables that hold a provider's key."""
        names = {"OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS"}
        for provider in self.model_providers.values():
            names.update(filter(None, [provider.env_key, *provider.env_http_headers.values()]))
        return frozenset(names)


class ProviderKeys:
    """The providers' keys, by variable and by value: a second variable may hold the same key."""

    def __init__(self, settings: Settings, environ: Mapping[str, str]) -> None:
        self.variables = {name.upper() for name in settings.key_variables}
        values = [environ.get(name) for name in settings.key_variables]
        for provider in settings.model_providers.values():
            values.append(provider.api_key)
            for name, value in (provider.http_headers | provider.query_params).items():
                if any(word in name.lower() for word in ("auth", "key", "token", "secret")):
                    values.append(value.removeprefix("Bearer "))
        self._values = {value.strip() for value in values if value and value.strip()}

    def are_in(self, text: str) -> bool:
        return any(key == text or (len(key) >= _SHORTEST_KEY and key in text) for key in self._values)
