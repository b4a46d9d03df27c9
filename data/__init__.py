"""The clip manifest and the demo world."""
