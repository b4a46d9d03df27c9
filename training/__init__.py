"""One training loop, and one objective per file."""
