"""For a model that cannot call tools: it is shown files up front, and its edits are read from its text."""
