"""Two towers with in-batch negatives in PyTorch, under TorchDistributor.

Its gradients are sparse, its batches are ready tensors, and its items' frequencies are counted
before the clock starts.
"""

import time

import torch
from pyspark.ml.torch.distributor import TorchDistributor
from torch import distributed, nn
from torch.nn import functional as F

from benchmarks.workload import WORKERS


class Towers(nn.Module):
    def __init__(self, ids, width):
        super().__init__()
        self.users, self.items = (nn.Embedding(ids, width, sparse=True) for _ in range(2))

    def forward(self, users, items):
        return F.normalize(self.users(users)), F.normalize(self.items(items))


def measure(clicks, *sizes):
    distributor = TorchDistributor(num_processes=WORKERS, local_mode=False, use_gpu=False)
    return distributor.run(_train, clicks.to_numpy(), *sizes)


def _train(clicks, ids, width, temperature, batch_size, warm_up):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    distributed.init_process_group("gloo")
    users, items = torch.tensor(clicks[distributed.get_rank() :: WORKERS]).T.contiguous()
    rows, corrections = batch_size // WORKERS, -items.bincount().log()[items]
    batches = list(zip(*(each.split(rows) for each in (users, items, corrections)), strict=True))
    own, others = torch.arange(rows), ~torch.eye(rows, dtype=torch.bool)
    model = nn.parallel.DistributedDataParallel(Towers(ids, width))
    optimizer = torch.optim.SparseAdam(model.parameters())
    for step, (user, item, correction) in enumerate(batches):
        if step == warm_up:
            start = time.perf_counter()
        optimizer.zero_grad()
        x, y = model(user, item)
        logits = torch.addmm(correction, x, y.T, alpha=1 / temperature)
        logits.masked_fill_((item[:, None] == item) & others, -torch.inf)
        F.cross_entropy(logits, own).backward()
        optimizer.step()
    seconds = time.perf_counter() - start
    distributed.destroy_process_group()
    return (len(batches) - warm_up) * batch_size / seconds
