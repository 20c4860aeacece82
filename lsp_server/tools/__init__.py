"""What a model can call: each a schema and a function over a draft."""
