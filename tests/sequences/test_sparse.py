from dataclasses import replace

import numpy as np
import pytest
import torch

import sparkdl
from sparkdl import nn, optim
from sparkdl.engine.runner import Runner
from sparkdl.graph import Node
from sparkdl.model.passes import Passes
from sparkdl.model.state import State
from sparkdl.primitives.movement import Permute
from sparkdl.primitives.product import MatMul
from sparkdl.training.objective import Objective
from tests.sequences.networks import assert_same_weights, fit, table, two_tables

RANDOM = np.random.default_rng(0)
IDS = np.column_stack([RANDOM.integers(0, 20, 64), RANDOM.integers(0, 7, (64, 2))])
DATA = table(features=IDS.tolist())


def sparse_model(dtype="float64"):
    return sparkdl.Model(two_tables(nn, sparse=True), (3,), dtype=dtype)


def run_step(state, ids):
    """One step towards zeros, into a gradient buffer that is full of NaN."""
    passes = Passes(state)
    passes.gradient.fill(np.nan)
    objective = Objective.of("mse", None, [], state.output_shapes, 1)
    step = Runner(passes.runner.bound, 1, objective).step(len(ids), weighted=False, training=True)
    step.inputs[0][...] = ids
    step.run()
    return step, passes.gradient


def bags(mode):
    return nn.EmbeddingBag(30, 5, mode=mode, padding_idx=0, sparse=True)


@pytest.mark.parametrize("net", [two_tables(nn, sparse=True), *map(bags, ["sum", "mean", "max"])])
def test_rows_are_the_dense_gradient_and_leave_its_buffer_alone(net, isa):
    model = sparkdl.Model(net, (3,), dtype="float64")
    y = model.forward(IDS)
    model.backward(2 * y / y.shape[1])
    state = model._state
    step, buffer = run_step(state, IDS)
    step.run()  # nothing is left over from the run before
    tables = [each for each in state.graph.parameters if each.sparse]
    assert step.rows().keys() == {each.name for each in tables}
    for each in tables:
        (indices, values), dense = step.rows()[each.name], model.gradients()[each.name]
        used = {"users.weight": {*IDS[:, 0]}, "items.weight": {*IDS[:, 1:].flat} - {0}}
        assert indices.tolist() == sorted(used.get(each.name, {*IDS.flat} - {0}))
        np.testing.assert_allclose(values, dense[indices], atol=1e-12)
        assert not np.delete(dense, indices, axis=0).any()
        assert np.isnan(state.layout.part(buffer, each)).all()


def test_nothing_but_padding_touches_no_row():
    step, _ = run_step(sparkdl.Model(bags("mean"), (3,))._state, 0 * IDS)
    assert [each.shape for each in step.rows()["weight"]] == [(0,), (0, 5)]


def test_a_frozen_table_has_no_rows():
    model = sparse_model()
    model.freeze("users")
    assert list(run_step(model._state, IDS)[0].rows()) == ["items.weight"]


def test_a_table_that_is_also_used_densely_is_refused():
    description = sparkdl.Model(bags("sum"), (3,))._state.description
    graph = description.graph
    turned = Node(Permute((1, 0)), ("weight",), ("%turned",), "head", "Linear")
    tied = Node(MatMul(), (*graph.outputs, "%turned"), ("%tied",), "head", "Linear")
    graph = replace(graph, nodes=(*graph.nodes, turned, tied), outputs=tied.outputs)
    with pytest.raises(ValueError, match=r"head \(Linear\).*sparse=False"):
        run_step(State(replace(description, graph=graph)), IDS)


def test_plain_sgd_is_the_same_sparse_or_dense():
    sparse, dense = sparse_model(), sparkdl.Model(two_tables(nn), (3,), dtype="float64")
    for model in (sparse, dense):
        fit(model, DATA, batch_size=8)
    assert_same_weights(sparse, dense)


def test_adam_on_spark_equals_sparse_adam(spark):
    model, peer = sparse_model(), two_tables(torch.nn, sparse=True).double()
    peer.load_state_dict({name: torch.tensor(w) for name, w in model.state_dict().items()})
    optimizers = [
        torch.optim.SparseAdam([peer.users.weight, peer.items.weight], lr=0.05),
        torch.optim.Adam(peer.head.parameters(), lr=0.05),
    ]
    label = torch.tensor(DATA["label"].to_numpy())[:, None]
    for _ in range(5):
        peer.zero_grad()
        torch.nn.functional.mse_loss(peer(torch.tensor(IDS)), label).backward()
        for each in optimizers:
            each.step()
    frame = spark.createDataFrame(DATA.to_pylist())
    fit(model, frame, optimizer=optim.Adam(lr=0.05), epochs=5, workers=2)
    assert_same_weights(model, peer, 1e-10)


def test_tcp_and_shared_memory_give_the_same_bits(spark):
    frame, models = spark.createDataFrame(DATA.to_pylist()), []
    for shared in (False, True):
        models.append(sparse_model("float32"))
        cluster = sparkdl.Cluster(shared_memory=shared)
        fit(models[-1], frame, optimizer=optim.Adam(), batch_size=5, workers=2, cluster=cluster)
    assert_same_weights(*models, tolerance=0)
    assert (
        models[0].state_dict()["users.weight"]
        != sparse_model("float32").state_dict()["users.weight"]
    ).any()
