"""The three-way merge: places changes that were made against one text on a text that has moved on since.

`base` is the first text and `current` the second. The edits are called the agent's, and the rest the user's.
"""

from lsp_server.drafts.merge.place import Fit, Placement, merge, place_edits

__all__ = ["Fit", "Placement", "merge", "place_edits"]
