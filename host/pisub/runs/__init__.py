"""One child's life. This level is the caller's side; `supervised` is what happens inside a supervisor."""
