"""The former home of these names."""
