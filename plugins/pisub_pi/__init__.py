"""The pi plugin."""
