"""The peer at its best: PyTorch's DDP under Spark's TorchDistributor.

Its batches are ready tensors in channels-last order, never shuffled. Its SGD is fused, its
gradients live in the buckets that it sends, and it neither reports a loss nor shares buffers.
"""

import time

import torch
from pyspark.ml.torch.distributor import TorchDistributor
from torch import distributed, nn

from benchmarks import networks
from benchmarks.workload import SGD, UNET, WORKERS, Measurement, peak_megabytes


def measure(workload, compiled=False):
    distributor = TorchDistributor(num_processes=WORKERS, local_mode=False, use_gpu=False)
    return distributor.run(_train, workload, compiled)


def _network(name):
    if name in networks.LAYERS:
        return networks.build(name, nn)
    from tests.zoo import peers  # only here, since it would add to the others' memory

    if name == "resnet18":
        return peers.resnet((2, 2, 2, 2))
    return peers.UNet(**UNET) if name == "unet" else peers.MobileNet()


def _train(workload, compiled):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    distributed.init_process_group("gloo")
    images, labels = map(torch.from_numpy, workload.shard(distributed.get_rank()))
    images = images.to(memory_format=torch.channels_last)
    targets = images if workload.reconstructs else labels
    rows = workload.batch_size // WORKERS
    batches = list(zip(images.split(rows), targets.split(rows), strict=True))

    network = _network(workload.network).to(memory_format=torch.channels_last)
    model = nn.parallel.DistributedDataParallel(
        torch.compile(network) if compiled else network,
        gradient_as_bucket_view=True,
        forward_sync_buffers=False,
    )
    optimizer = torch.optim.SGD(model.parameters(), fused=True, **SGD)
    loss = nn.MSELoss() if workload.reconstructs else nn.CrossEntropyLoss()
    for step, (x, target) in enumerate(batches * workload.epochs):
        if step == workload.warm_up:
            start = time.perf_counter()
        optimizer.zero_grad()
        loss(model(x), target).backward()
        optimizer.step()
    seconds = time.perf_counter() - start

    peak = torch.tensor(peak_megabytes())
    distributed.all_reduce(peak, distributed.ReduceOp.MAX)
    distributed.destroy_process_group()
    return Measurement(workload.rows_a_second(seconds), peak.item())
