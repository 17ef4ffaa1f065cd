"""PyTorch's modules and losses, read through `torch.export`. Only this package imports torch."""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"this needs PyTorch: pip install torch ({error})") from None
