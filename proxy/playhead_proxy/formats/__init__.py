"""Runs as files: fixtures, VCR.py cassettes, HAR and OTLP."""
