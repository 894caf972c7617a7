"""Stand-ins for all that the example agents talk to. There is no model, and nothing is traded, paid or mailed."""
