"""The panel in a terminal, on Textual."""
