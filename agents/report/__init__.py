"""The report of a run or of a period of the journal, as one HTML page or as Markdown.

Invariant: whatever an agent or a command wrote is shown as text, and the page loads nothing.
"""
