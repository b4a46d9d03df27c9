"""Our stages on ComfyUI's native Wan. The network is the host's: nothing here defines a layer of it."""
