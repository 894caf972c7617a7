"""Runs for a person to read. All output goes through `ink`, so recorded text can never be a terminal escape."""
