"""What a device can do."""

import torch


def native_bf16(device: torch.device) -> bool:
    """Whether it is a GPU that runs bf16 at full speed. Older ones emulate it, more slowly than fp32."""
    if device.type != "cuda":
        return False
    with torch.cuda.device(device):
        return torch.cuda.is_bf16_supported(including_emulation=False)
