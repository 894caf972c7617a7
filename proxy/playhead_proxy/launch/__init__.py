"""Runs an agent, or a sidecar, under the proxy."""
