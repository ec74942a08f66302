"""From a command's words, or a program's values, through the YAML files to `Settings`. Nothing here imports torch."""
