"""Agents that are programs of their own, over the Agent Client Protocol. The SDK loads with the first of them."""
