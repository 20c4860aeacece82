"""Agents that are programs of their own, over the Agent Client Protocol. The SDK loads with the first of them."""

from lsp_server.runtime.external.outcome import Emit, ExternalFailure, ExternalResult
from lsp_server.runtime.external.run import run_external

__all__ = ["Emit", "ExternalFailure", "ExternalResult", "run_external"]
