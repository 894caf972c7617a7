"""What the readers of other tools' recordings share. All of it raises ValueError with the cause, for bad input."""
