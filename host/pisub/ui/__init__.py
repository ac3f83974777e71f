"""The terminal UI. A `Feed` reads through the functions that the command line calls, and a `Pane` shows it."""
