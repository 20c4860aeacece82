"""What a process knows of its clients and agents, and how that reaches the store."""
