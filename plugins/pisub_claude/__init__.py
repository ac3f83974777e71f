"""The claude plugin."""
