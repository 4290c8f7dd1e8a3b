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
print("total", total.item(), flush=True)
distributed.destroy_process_group()
