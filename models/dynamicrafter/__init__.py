"""DynamiCrafter-512-interp (arXiv 2310.12190), under its released parameter names."""
