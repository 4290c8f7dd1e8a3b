"""A job that runs a model until the named file exists, and fails if any answer differs."""

import os
import sys

import torch

net = torch.nn.Linear(512, 512).cuda()
batch = torch.ones(512, 512, device="cuda")


def squares():
    return net(batch).square()


first = squares().mean().item()
print("ready", flush=True)
while not os.path.exists(sys.argv[1]):
    assert squares().mean().item() == first
assert squares().mean().item() == first
