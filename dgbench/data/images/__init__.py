"""From files or arrays to decoded, cached pixels."""
