"""Writes the HLO of one sharded PyTorch training step, on a machine with no TPU. See docs/getting-hlo.md.

PJRT_DEVICE=CPU CPU_NUM_DEVICES=8 python examples/torch_step.py > torch.hlo
"""

import numpy
import torch
import torch_xla
import torch_xla.distributed.spmd as spmd
import torch_xla.runtime

torch_xla.runtime.use_spmd()
count = torch_xla.runtime.global_runtime_device_count()
mesh = spmd.Mesh(numpy.arange(count), (count // 2, 2), ("data", "model"))

up, down = torch.nn.Linear(1024, 4096, bias=False), torch.nn.Linear(4096, 1024, bias=False)
model = torch.nn.Sequential(up, torch.nn.ReLU(), down).to(torch_xla.device(), torch.bfloat16)
batch = torch.zeros(8192, 1024, dtype=torch.bfloat16).to(torch_xla.device())
spmd.mark_sharding(up.weight, mesh, ("model", None))
spmd.mark_sharding(down.weight, mesh, (None, "model"))
spmd.mark_sharding(batch, mesh, ("data", None))

optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
loss = model(batch).square().mean()
loss.backward()
optimizer.step()

# Replaces torch_xla.sync(): the step has been traced, and is never executed.
print(torch_xla._XLAC._get_xla_tensors_hlo([loss, *model.parameters()]))
