"""Waits for the work that PyTorch has queued, without importing it or starting CUDA."""

import sys


def synchronize() -> None:
    torch = sys.modules.get("torch")
    cuda = getattr(torch, "cuda", None)
    if cuda is None or not cuda.is_initialized():
        return
    # Synchronizing a device makes a context on it, and the current device may be one that is never used.
    has_context = getattr(getattr(torch, "_C", None), "_cuda_hasPrimaryContext", None)
    if has_context is None:
        cuda.synchronize()
        return
    for device in filter(has_context, range(cuda.device_count())):
        cuda.synchronize(device)
