"""Trains a PyTorch module on Spark, and takes its weights back. After `make data`:

spark-submit conf/pytorch/round_trip.py
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from pyspark.sql import SparkSession
from torch import nn

import sparkdl


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(1, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2))
        self.head = nn.Sequential(nn.Flatten(), nn.Dropout(0.1), nn.Linear(8 * 13 * 13, 10))

    def forward(self, pixels):
        return self.head(self.body(pixels / 255))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "data")
parser.add_argument("--epochs", type=int, default=3)
options = parser.parse_args()

spark = SparkSession.builder.appName("PyTorch round trip").getOrCreate()
spark.sparkContext.setLogLevel("WARN")
train, test = (
    spark.read.parquet(str(options.data / f"{name}.parquet")) for name in ("train", "test")
)

torch.manual_seed(0)
net = Net()
model = sparkdl.from_torch(net, torch.zeros(1, 1, 28, 28))
sparkdl.fit(model, train, nn.CrossEntropyLoss(), sparkdl.optim.Adam(), epochs=options.epochs)
sparkdl.to_torch(model, net)

scored = sparkdl.spark.score(model, test).select("features", "label", "prediction").collect()
pixels, labels, on_spark = (torch.tensor(np.array(column)) for column in zip(*scored, strict=True))
with torch.no_grad():
    in_pytorch = net.eval()(pixels.float().view(-1, 1, 28, 28))
for place, logits in ("on Spark", on_spark), ("in PyTorch", in_pytorch):
    print(f"Accuracy {place}: {(logits.argmax(1) == labels).float().mean():.4f}")
print(f"Largest difference in a logit: {(on_spark - in_pytorch).abs().max():.1e}")
