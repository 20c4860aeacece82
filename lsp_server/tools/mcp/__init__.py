"""Tools of MCP servers. Only `client` imports the SDK, and only once a server is needed."""

from lsp_server.tools.mcp.pool import McpPool

__all__ = ["McpPool"]
