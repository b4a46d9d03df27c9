"""Thin ComfyUI nodes, and the adapters between the host and the models."""
