"""What happens inside a supervisor: one `Supervision`, a `Tracked` for each run, and their attempts."""
