"""An agent's exchange with its model: prompts, requests, tool calls, and the guards on them."""
