"""The `sparkdl` command. A module is imported only by the command that needs it."""
