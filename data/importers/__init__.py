"""Data sets to the manifest. An importer lists spans of footage, which `build` cuts, checks and splits."""
