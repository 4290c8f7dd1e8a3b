"""A training job to attach to. With "hang", a kernel then spins for minutes."""
import sys

import torch

net = torch.nn.Linear(512, 512).cuda()
optimiser = torch.optim.SGD(net.parameters(), 0.01)
net(torch.ones(512, 512, device="cuda")).square().mean().backward()
optimiser.step()
if sys.argv[1] == "hang":
    torch.cuda._sleep(1 << 38)
print("ready", flush=True)
torch.cuda.synchronize()
