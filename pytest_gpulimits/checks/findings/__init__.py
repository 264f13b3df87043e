"""Tell the user what has failed: the message, and a script that reproduces it."""
