"""The copilot plugin."""
