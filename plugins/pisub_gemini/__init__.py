"""The gemini plugin."""
