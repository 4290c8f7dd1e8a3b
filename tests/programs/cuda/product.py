"""The least that a PyTorch program does on a GPU."""

import torch

ones = torch.ones(1024, 1024, device="cuda")
print("corner is", int((ones @ ones)[0, 0]))
