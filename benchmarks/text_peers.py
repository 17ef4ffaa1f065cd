"""The peers of benchmarks/text.py, each at its best and on one thread a worker.

In training, transformers has its tokens ready, PyTorch's fused attention and AdamW, and DDP.
In scoring, both peers sort each Arrow batch by length, and run it in small batches.
"""

import numpy as np

from benchmarks.workload import Measurement, peak_megabytes

ENCODER, IN_ONNX = "sentence-transformers/all-MiniLM-L6-v2", "Xenova/all-MiniLM-L6-v2"
CLASSES, RATE = 77, 2e-4
ARROW_ROWS, SCORED_ROWS = 2048, 32


def train(work, grouped):
    """Under TorchDistributor, or in this process."""
    import torch
    import transformers
    from transformers.trainer_pt_utils import get_length_grouped_indices

    class Classifier(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.body = transformers.AutoModel.from_pretrained(ENCODER, add_pooling_layer=False)
            self.head = torch.nn.Linear(self.body.config.hidden_size, CLASSES)

        def forward(self, batch):
            x, mask = self.body(**batch).last_hidden_state, batch["attention_mask"][..., None]
            return self.head((x * mask).sum(1) / mask.sum(1))

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    rank = 0
    if not work.in_process:
        torch.distributed.init_process_group("gloo")
        rank = torch.distributed.get_rank()
    tokenizer = transformers.AutoTokenizer.from_pretrained(ENCODER)
    cut = {"truncation": True, "max_length": work.max_length}
    order = np.arange(len(work.texts))
    if grouped:
        lengths = list(map(len, tokenizer(work.texts, **cut)["input_ids"]))
        order = np.array(get_length_grouped_indices(lengths, work.batch_size, 50))
    steps = order[: len(order) // work.batch_size * work.batch_size].reshape(-1, work.batch_size)
    if grouped:  # The timed batches are spread evenly over an epoch's, from short to long.
        steps = steps[np.argsort(np.array(lengths)[steps].max(1))]
        timed = work.steps - work.warm_up
        places = np.random.default_rng(0).permutation((np.arange(timed) + 0.5) / timed)
        steps = steps[(np.r_[np.resize(places, work.warm_up), places] * len(steps)).astype(int)]
    own = np.split(steps[: work.steps], work.workers, axis=1)[rank]
    batches = [
        tokenizer([work.texts[i] for i in rows], padding=True, return_tensors="pt", **cut)
        for rows in own
    ]
    module = Classifier().train()
    if work.workers > 1:
        module = torch.nn.parallel.DistributedDataParallel(
            module, gradient_as_bucket_view=True, forward_sync_buffers=False
        )
    optimizer = torch.optim.AdamW(module.parameters(), RATE, fused=True)
    for step, (batch, rows) in enumerate(zip(batches, own, strict=True)):
        if step == work.warm_up:
            start = work.clock()
        optimizer.zero_grad()
        labels = torch.from_numpy(work.labels[rows])
        with torch.autocast("cpu", enabled=work.bf16):
            loss = torch.nn.functional.cross_entropy(module(dict(batch)), labels)
        loss.backward()
        optimizer.step()
    seconds, peak = work.clock() - start, torch.tensor(peak_megabytes())
    if work.in_process:
        return Measurement(work.rows_a_second(seconds), np.nan)
    torch.distributed.all_reduce(peak, torch.distributed.ReduceOp.MAX)
    torch.distributed.destroy_process_group()
    return Measurement(work.rows_a_second(seconds), peak.item())


def sentence_transformers():
    import torch
    import transformers
    from sentence_transformers import SentenceTransformer

    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)
    model = SentenceTransformer(ENCODER)
    return lambda texts: model.encode(texts.tolist(), batch_size=SCORED_ROWS)


def onnx_files(folder):
    """The published export, and the same after ONNX Runtime's own optimizer for transformers."""
    from huggingface_hub import hf_hub_download
    from onnxruntime.transformers.optimizer import optimize_model

    plain, fused = hf_hub_download(IN_ONNX, "onnx/model.onnx"), f"{folder}/fused.onnx"
    optimize_model(plain, "bert", num_heads=12, hidden_size=384).save_model_to_file(fused)
    return {"ONNX Runtime": plain, "ONNX Runtime, fused": fused}


def onnx_runtime(file):
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options)
    tokenizer = Tokenizer.from_file(hf_hub_download(ENCODER, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(256)

    def predict(texts):
        ids = [each.ids for each in tokenizer.encode_batch_fast(texts.tolist())]
        order, parts = np.argsort(list(map(len, ids))), []
        for rows in np.split(order, range(SCORED_ROWS, len(order), SCORED_ROWS)):
            lengths = np.array([len(ids[i]) for i in rows])
            mask = np.arange(lengths.max()) < lengths[:, None]
            padded = np.zeros(mask.shape, np.int64)
            padded[mask] = np.concatenate([ids[i] for i in rows])
            given = {"input_ids": padded, "attention_mask": mask.astype(np.int64)}
            x = session.run(None, given | {"token_type_ids": np.zeros_like(padded)})[0]
            total = (x * mask[..., None]).sum(1)
            parts.append(total / np.linalg.norm(total, axis=1, keepdims=True))
        return np.concatenate(parts)[np.argsort(order)]

    return predict
