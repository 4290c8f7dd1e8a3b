"""Under torchrun, rank 1 is late for a reduction until a file exists. Usage: reduce.py GATE"""

import os
import sys
import time

import torch
import torch.distributed as distributed

distributed.init_process_group("gloo")
rank = distributed.get_rank()
total = torch.tensor([rank + 1])
print("waiting", flush=True)
while rank == 1 and not os.path.exists(sys.argv[1]):
    time.sleep(0.05)
distributed.all_reduce(total)  # @reduce
# In one piece, since the ranks share their output.
os.write(1, f"total {total.item()}\n".encode())
distributed.destroy_process_group()
