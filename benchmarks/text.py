"""all-MiniLM-L6-v2 through Spark on two cores, with the data of conf/text/banking77.toml.

accuracy   the example through spark-submit on two workers; the result in int8, and exported to
           sentence-transformers
lora       the same with adapters
speed      fine-tuning on shuffled rows, beside transformers with padded batches, shuffled and
           grouped by length
long       the same on texts that all have 128, 256 and 512 tokens, for speed and memory
embedding  TextEmbedder in float32 and int8, beside sentence-transformers and ONNX Runtime under
           `predict_batch_udf`

The sides alternate, and a ratio is the median of its rounds' ratios. With --in-process the last
three run on one thread without Spark and count CPU time, which a busy machine disturbs less.
"""

import argparse
import os
import tempfile
import time
import warnings
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from pyspark.ml.functions import predict_batch_udf
from pyspark.ml.torch.distributor import TorchDistributor
from pyspark.sql.types import ArrayType, FloatType

import sparkdl
from benchmarks import scoring, text_peers, training
from benchmarks.text_peers import CLASSES, ENCODER, RATE
from benchmarks.workload import AVX2, WORKERS, Measurement, peak_megabytes
from sparkdl import optim, zoo
from sparkdl.engine.cpu import instruction_set
from sparkdl.job.run_directory import RunDirectory
from sparkdl.job.submit import local_options, submit

EXAMPLES = Path(__file__).parent.parent / "conf" / "text"
HEADING = "| rows/s | peer's | ratio | range | worker MB | peer's |"


@dataclass(frozen=True)
class Work:
    """The rows are shuffled. A fit takes the first `steps` batches."""

    texts: list
    labels: np.ndarray
    max_length: int
    workers: int
    batch_size: int
    steps: int
    in_process: bool = False
    bf16: bool = False

    def clock(self):
        return time.process_time() if self.in_process else time.perf_counter()

    @property
    def warm_up(self):
        return max(2, self.steps // 5)

    def rows_a_second(self, seconds_after_warm_up):
        return (self.steps - self.warm_up) * self.batch_size / seconds_after_warm_up


def table(options, part):
    rows = pd.read_csv(options.data / f"{part}.csv", keep_default_na=False)
    return rows.sample(frac=1, random_state=0)


def trained(options, folder, example):
    run = RunDirectory(folder / "run")
    data = {"data.train": "train.csv", "data.validation": "test.csv"}
    settings = {key: options.data.resolve() / file for key, file in data.items()}
    settings |= {"training.workers": WORKERS, "training.progress": "false", "output.dir": run.path}
    overrides = [*(f"{key}={value}" for key, value in settings.items()), *options.set]
    arguments = ["train", str(EXAMPLES / example), *(f"--set={each}" for each in overrides)]
    _, seconds = scoring.timed(submit, arguments, local_options(cores=WORKERS), run)
    by_epoch = [f"{each['val_accuracy']:.4f}" for each in run.records() if "val_accuracy" in each]
    print(f"accuracy after each epoch: {', '.join(by_epoch)}, in {seconds:.0f} s", flush=True)
    return sparkdl.load(run.model)


def accuracy(options, folder):
    from sentence_transformers import SentenceTransformer

    model, test = trained(options, folder, "banking77.toml"), table(options, "test")
    sparkdl.to_huggingface(model, exported := str(folder / "exported"))
    small = sparkdl.quantize(model, table(options, "train"), features="text")
    for side, predict in {
        "float32 (target 0.92)": model.predict,
        "int8 (at most 0.005 less)": small.predict,
        "sentence-transformers (the same)": SentenceTransformer(exported).encode,
    }.items():
        best = predict(test["text"].tolist()).argmax(1)
        print(f"{side}: {np.mean(np.array(model.class_names)[best] == test['category']):.4f}")


def lora(options, folder):
    trained(options, folder, "banking77_lora.toml")
    print("The target is 0.89.")


def train_here(spark, work, **cluster):
    times, peaks = [], []

    def on_step(record):
        times.append(work.clock())
        if record.step == work.steps:
            peaks.extend(map(peak_megabytes, training.spark_python_processes()))

    rows = pd.DataFrame({"features": work.texts, "label": work.labels})
    rows = rows[: work.steps * work.batch_size]
    sparkdl.fit(
        zoo.pretrained(ENCODER, classes=CLASSES, max_length=work.max_length),
        spark.createDataFrame(rows) if spark else rows,
        optimizer=optim.AdamW(RATE),
        batch_size=work.batch_size,
        epochs=1,
        workers=work.workers,
        precision="bf16" if work.bf16 else "float32",
        cluster=sparkdl.Cluster(**cluster),
        on_step=on_step,
        progress=False,
    )
    seconds = times[-1] - times[work.warm_up - 1]
    return Measurement(work.rows_a_second(seconds), max(peaks, default=np.nan))


def compare(spark, work, peers, rounds):
    """`peers` says by title whether each is grouped. Returns our workers' megabytes."""
    train = text_peers.train
    if spark:
        distributor = TorchDistributor(num_processes=work.workers, local_mode=False, use_gpu=False)
        train = partial(distributor.run, train)
    sides = {title: partial(train, work, grouped) for title, grouped in peers.items()}
    results = training.alternated({"ours": partial(train_here, spark, work)} | sides, rounds)
    for title in peers:
        training.report(title, results["ours"], results[title])
    return max(each.worker_megabytes for each in results["ours"])


def speed(options, folder):
    rows, batch_size = table(options, "train"), (options.rows or 32) * options.workers
    labels = pd.factorize(rows["category"])[0]
    sizes = 128, options.workers, batch_size, options.steps or 40
    work = Work(rows["text"].tolist(), labels, *sizes, options.in_process)
    peers = {"shuffled (target 3)": False, "grouped by length (target 1.5)": True}
    with nullcontext() if options.in_process else training.start_spark() as spark:
        print(f"| peer {HEADING}")
        compare(spark, work, peers, options.rounds)


def long(options, folder):
    warnings.filterwarnings("ignore", "the text of .* was cut")
    words, memory = " ".join(table(options, "train")["text"]).split(), []
    batch_size, steps = (options.rows or 8) * options.workers, options.steps or 7
    with nullcontext() if options.in_process else training.start_spark() as spark:
        print(f"| tokens {HEADING}")
        for length in options.lengths:  # A word is at least one token.
            starts = np.random.default_rng(0).integers(len(words) - length, size=batch_size * steps)
            texts = [" ".join(words[start : start + length]) for start in starts]
            sizes = length, options.workers, batch_size, steps
            work = Work(texts, starts % CLASSES, *sizes, options.in_process)
            memory.append(compare(spark, work, {length: False}, options.rounds))
    slopes = np.diff(memory) / np.diff(options.lengths)
    print("The target at 256 tokens is 1.3. Our MB for each further token:", slopes.round(2))


def embedded(texts, ours, peers, rounds):
    """Each side's seconds in each round."""
    with scoring.start_spark() as spark:
        rows = scoring.cached(spark.createDataFrame(texts).repartition(WORKERS))
        frames = {x: sparkdl.spark.TextEmbedder(y).transform(rows) for x, y in ours.items()}
        for name, make in peers.items():
            udf = predict_batch_udf(
                make, return_type=ArrayType(FloatType()), batch_size=text_peers.ARROW_ROWS
            )
            frames[name] = rows.withColumn("embedding", udf("text"))
        # This also loads each side's model on both workers.
        vectors = {x: [list(row.embedding) for row in y.collect()] for x, y in frames.items()}
        for name in peers:
            np.testing.assert_allclose(vectors[name], vectors["float32"], atol=1e-4)

        def seconds(frame):
            return scoring.timed(frame.write.format("noop").mode("overwrite").save)[1]

        return training.alternated({x: partial(seconds, y) for x, y in frames.items()}, rounds)


def embedded_here(texts, ours, peers, rounds):
    sides = {x: y.predict for x, y in ours.items()} | {x: make() for x, make in peers.items()}

    def seconds(predict):
        start = time.process_time()
        predict(texts["text"].to_numpy())
        return time.process_time() - start

    return training.alternated({x: partial(seconds, y) for x, y in sides.items()}, rounds)


def embedding(options, folder):
    texts, model = table(options, "train")[["text"]][: options.rows], zoo.pretrained(ENCODER)
    ours = {"float32": model, "int8": sparkdl.quantize(model, texts, features="text")}
    peers = {"sentence-transformers": text_peers.sentence_transformers}
    for name, file in text_peers.onnx_files(folder).items():
        peers[name] = partial(text_peers.onnx_runtime, file)
    results = (embedded_here if options.in_process else embedded)(
        texts, ours, peers, options.rounds
    )
    print("| side | rows/s | our float32 over it | range |")
    for name, times in results.items():
        ratios = np.divide(times, results["float32"])
        print(
            f"| {name} | {len(texts) / np.median(times):,.0f} | {np.median(ratios):.2f} "
            f"| {ratios.min():.2f} to {ratios.max():.2f} |"
        )
    print("Targets: 1.5 over sentence-transformers, 1 over ONNX Runtime, 0.5 over int8 with VNNI")


def main():
    parts = {part.__name__: part for part in (accuracy, lora, speed, long, embedding)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path, help="a folder with train.csv and test.csv")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--workers", type=int, default=WORKERS, help="in speed and long")
    parser.add_argument("--rows", type=int, help="of a worker's batch, or in all for embedding")
    parser.add_argument("--steps", type=int, help="of each fit, 3 or more")
    parser.add_argument("--lengths", nargs="+", type=int, default=[128, 256, 512])
    parser.add_argument("--set", action="append", default=[], help="KEY=VALUE for the example")
    parser.add_argument("--avx2", action="store_true", help="force down all but ONNX Runtime")
    parser.add_argument("--in-process", action="store_true")
    options = parser.parse_args()
    options.workers = 1 if options.in_process else options.workers
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:WORKERS])  # the driver gets no more
    os.environ.update(training.ENVIRONMENT | (AVX2 if options.avx2 else {}))
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    print(f"{options.part} on {instruction_set()}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        parts[options.part](options, Path(folder))


if __name__ == "__main__":
    main()
