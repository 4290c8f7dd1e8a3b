import torch

a = torch.ones(2048, 2048, device="cuda", dtype=torch.bfloat16)
print("corner is", int((a @ a)[0, 0]))
