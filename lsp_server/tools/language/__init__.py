"""Language servers, run on drafts: the errors that a change introduces, and tools for symbols."""
