"""The commands: they read the command line, call the rest, print, and choose the exit status."""
