"""The agy plugin."""
