"""One decoder for each provider's dialect. None of them raises: traffic that does not decode is plain HTTP."""
