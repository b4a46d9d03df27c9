"""EgoIn's curation (sections 3.2 and 3.4): a VLM labels each clip, and SAM 2 tracks its objects."""
