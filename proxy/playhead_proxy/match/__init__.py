"""Decides which recorded step, if any, an input is. Pure: no sockets, no store, no clock."""
