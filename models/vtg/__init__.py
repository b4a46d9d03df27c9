"""Versatile Transition Generation (arXiv 2508.01698), one stage per file."""
