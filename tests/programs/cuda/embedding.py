"""An index that is out of range, which PyTorch reports some lines after the call that has it."""

import torch

table = torch.nn.Embedding(100, 16).cuda()


def forward(ids):
    return table(ids)  # @lookup


forward(torch.tensor([1, 5, 99, 7], device="cuda"))
rows = forward(torch.tensor([1, 5, 100, 7], device="cuda"))  # @bad
print("sum is", (rows * 2).sum().item())
