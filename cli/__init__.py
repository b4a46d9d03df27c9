"""Argument parsing, one command per file."""
