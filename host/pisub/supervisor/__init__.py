"""The detached process that owns one launch, and the guard that cleans up if it is killed."""
