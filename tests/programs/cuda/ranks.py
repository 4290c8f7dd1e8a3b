"""Two ranks under torchrun. Rank 0 uses the card first, and looks up a bad index."""

import torch
import torch.distributed as distributed

distributed.init_process_group("gloo")
if distributed.get_rank() == 0:
    table = torch.nn.Embedding(100, 16).cuda()
    table(torch.tensor([1, 100], device="cuda")).sum().item()
distributed.barrier()
