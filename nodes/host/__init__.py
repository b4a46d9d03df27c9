"""Adapters between ComfyUI's objects and ours."""
