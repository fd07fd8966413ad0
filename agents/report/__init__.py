"""A run's report, as one HTML page or as Markdown for a pull request.

Invariant: whatever an agent or a command wrote is shown as text, and the page loads nothing.
"""
