"""What `dgbench.api` needs to serve a program: its objects, its callback, and leaving its process as it was."""
