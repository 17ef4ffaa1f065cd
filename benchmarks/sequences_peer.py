"""The zoo's collaborative filtering and text classifier in PyTorch, under TorchDistributor."""

import time

import torch
from pyspark.ml.torch.distributor import TorchDistributor
from torch import distributed, nn

from benchmarks.sequences import FACTORS, HIDDEN_LAYERS, ITEMS, STATE_WIDTH, WORD_WIDTH
from benchmarks.workload import WORKERS


class Filtering(nn.Module):
    def __init__(self, users, sparse):
        super().__init__()
        sizes, (wide, narrow) = (users, ITEMS) * 2, HIDDEN_LAYERS
        self.tables = nn.ModuleList(nn.Embedding(size, FACTORS, sparse=sparse) for size in sizes)
        self.product = nn.Linear(FACTORS, 1, bias=False)
        hidden = nn.Linear(2 * FACTORS, wide), nn.ReLU(), nn.Linear(wide, narrow), nn.ReLU()
        self.deep = nn.Sequential(*hidden, nn.Linear(narrow, 1))

    def forward(self, ids):
        user, item, *others = (table(ids[:, i % 2]) for i, table in enumerate(self.tables))
        return self.product(user * item) + self.deep(torch.cat(others, 1))


class Text(nn.Module):
    def __init__(self, words, sparse):
        super().__init__()
        self.tables = nn.Embedding(words, WORD_WIDTH, sparse=sparse)
        self.lstm = nn.LSTM(WORD_WIDTH, STATE_WIDTH, batch_first=True)
        self.head = nn.Linear(STATE_WIDTH, 1)

    def forward(self, words):
        return self.head(self.lstm(self.tables(words))[1][0][0])


def measure(task):
    distributor = TorchDistributor(num_processes=WORKERS, local_mode=False, use_gpu=False)
    return distributor.run(_faster_of_both, task)


def _faster_of_both(task):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    distributed.init_process_group("gloo")
    speed = max(_train(task, sparse) for sparse in (True, False))
    distributed.destroy_process_group()
    return speed


def _train(task, sparse):
    ids, labels = map(torch.from_numpy, task.shard(distributed.get_rank()))
    rows = task.batch_size // WORKERS
    batches = list(zip(ids.split(rows), labels.float()[:, None].split(rows), strict=True))
    network = (Text if task.text else Filtering)(task.ids, sparse)
    tables = list(network.tables.parameters()) if sparse else []
    dense = [each for each in network.parameters() if not any(each is table for table in tables)]
    optimizers = [torch.optim.Adam(dense, fused=True)]
    optimizers += [torch.optim.SparseAdam(tables)] if sparse else []
    model = nn.parallel.DistributedDataParallel(network, gradient_as_bucket_view=True)
    for step, (x, target) in enumerate(batches):
        if step == task.warm_up:
            start = time.perf_counter()
        network.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(model(x), target).backward()
        for optimizer in optimizers:
            optimizer.step()
    return task.rows_a_second(time.perf_counter() - start)
