import json

import numpy as np
import onnxruntime
import pyarrow as pa
import pytest
import safetensors.numpy
import torch
import transformers

import sparkdl
from sparkdl import optim, zoo
from sparkdl.model import state_of
from sparkdl.tabular.predictions import named_output
from tests.texts import sentences
from tests.zoo import checkpoints
from tests.zoo.checkpoints import (
    FAMILIES,
    TEXTS,
    assert_close,
    edit,
    encoded,
    logits,
    vectors,
    write,
    write_sentences,
)

pytestmark = checkpoints.cuts_texts
PIXELS = np.random.default_rng(0).integers(0, 256, (3, 3, 12, 12), np.uint8)


def stored(folder):
    return safetensors.numpy.load_file(folder / "model.safetensors")


def assert_same_gradients(model, inputs, peer, output, folder):
    """The peer saves its gradients as weights, and so under the checkpoint's names."""
    upstream = np.random.default_rng(0).normal(size=output.shape).astype(np.float32)
    output.backward(torch.from_numpy(upstream))
    assert_close(model.forward(*inputs), output.detach().numpy())
    model.backward(upstream)
    for parameter in peer.parameters():
        parameter.data = parameter.grad
    peer.save_pretrained(folder)
    got, expected = model.gradients(), stored(folder)
    assert got.keys() == expected.keys()
    for name, gradient in expected.items():
        np.testing.assert_allclose(got[name], gradient, rtol=1e-4, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_stored_classifier_has_the_outputs_and_gradients_of_transformers(family, tmp_path):
    peer = write(tmp_path, family, id2label={0: "no", 1: "perhaps", 2: "yes"})
    model, pairs = zoo.pretrained(tmp_path), (TEXTS, ["a card", *TEXTS[:1] * 3, "the"])
    assert (model.class_names, model.input_shape) == (["no", "perhaps", "yes"], (24,))
    assert_close(model.predict(TEXTS), logits(tmp_path, TEXTS))
    output = peer(**encoded(tmp_path, *pairs)).logits
    assert_same_gradients(model, pairs, peer, output, tmp_path / "gradients")


def test_a_vision_transformer_has_the_outputs_and_gradients_of_transformers(tmp_path):
    peer = write(tmp_path, "vit", "ForImageClassification", id2label=dict(enumerate("aba")))
    edit(tmp_path / "preprocessor_config.json", image_mean=[0.1, 0.2, 0.3], image_std=[0.5] * 3)
    model = zoo.pretrained(tmp_path)
    assert model.class_names == ["a (0)", "b", "a (2)"]
    scaled = (PIXELS / 255 - np.reshape([0.1, 0.2, 0.3], (3, 1, 1))) / 0.5
    output = peer(torch.from_numpy(scaled).float()).logits
    assert_same_gradients(model, [PIXELS], peer, output, tmp_path / "gradients")
    assert zoo.pretrained(tmp_path, (1, 12, 12), 5).predict(PIXELS[:, :1]).shape == (3, 5)
    with pytest.raises(ValueError, match=r"input_shape: expected the stored \(3, 12, 12\)"):
        zoo.pretrained(tmp_path, (3, 224, 224))
    with pytest.raises(ValueError, match="max_length: expected None, since vit takes pictures"):
        zoo.pretrained(tmp_path, max_length=8)


def test_a_vision_transformer_with_no_head_gives_its_class_token(tmp_path):
    peer = write(tmp_path, "vit", "", qkv_bias=False)
    expected = peer(torch.from_numpy(PIXELS / 127.5 - 1).float()).last_hidden_state[:, 0]
    assert_close(zoo.pretrained(tmp_path).predict(PIXELS), expected.detach().numpy())


@pytest.mark.parametrize("family", [*FAMILIES, "vit"])
def test_dropout_is_where_transformers_has_it_and_at_its_rates(family, tmp_path, monkeypatch):
    rates = {"attention_probs_dropout_prob": 0.25, "classifier_dropout": 0.375}
    if family == "distilbert":
        rates = {"attention_dropout": 0.25, "seq_classif_dropout": 0.375}
    head = "ForImageClassification" if family == "vit" else "ForSequenceClassification"
    peer, expected = write(tmp_path, family, head, dropout=0.125, **rates), []
    peer.set_attn_implementation("eager")
    monkeypatch.setattr(
        torch.nn.functional, "dropout", lambda x, p, *_, **k: expected.append(p) or x
    )
    peer.train()(torch.zeros(1, 3, 12, 12) if family == "vit" else torch.tensor([[5, 6]]))
    graph = state_of(zoo.pretrained(tmp_path)).graph.in_mode(training=True)
    values, found = graph.values(), []
    for node in graph.nodes:
        first = values[node.inputs[0]].primitive if node.inputs else None
        if node.primitive.name in ("dropout", "attention"):
            found += vars(node.primitive).values()
        elif first and first.name == "random":  # it is compared with the rate
            found += values[node.inputs[1]].primitive.values
    assert found == expected


@pytest.mark.parametrize(
    ("family", "modes", "dense", "normalize"),
    [
        ("bert", "mean", False, True),
        ("distilbert", "cls", True, False),
        ("xlm-roberta", ("max", "mean_sqrt_len_tokens"), True, True),
    ],
)
def test_sentence_vectors_are_those_of_sentence_transformers(
    family, modes, dense, normalize, tmp_path
):
    folder = write_sentences(tmp_path, family, modes, dense, normalize)
    assert_close(zoo.pretrained(folder).predict(TEXTS), vectors(folder, TEXTS))


def test_an_older_sentence_folder_with_its_own_length_and_case(tmp_path):
    folder = write_sentences(tmp_path, "roberta")
    older = {"max_seq_length": 9, "do_lower_case": True}
    (folder / "sentence_bert_config.json").write_text(json.dumps(older))
    older = {"word_embedding_dimension": 12, "pooling_mode_max_tokens": True}
    (folder / "1_Pooling/config.json").write_text(json.dumps(older | {"pooling_mode_cls_token": 1}))
    model, expected = zoo.pretrained(folder), vectors(folder, TEXTS)
    assert model.input_shape == (9,)
    assert_close(model.predict(TEXTS), expected)
    (folder / "0_Transformer").mkdir()
    for file in list(folder.glob("*.*")):
        if file.name != "modules.json":
            file.rename(folder / "0_Transformer" / file.name)
    listed = (folder / "modules.json").read_text()
    (folder / "modules.json").write_text(listed.replace('""', '"0_Transformer"'))
    edit(folder / "config_sentence_transformers.json", default_prompt_name="query")
    with pytest.warns(UserWarning, match="puts the prompt 'query'"):
        assert_close(zoo.pretrained(folder).predict(TEXTS), expected)


def test_classes_go_on_the_stored_pooling_before_its_normalisation(tmp_path):
    model = zoo.pretrained(write_sentences(tmp_path), classes=4, max_length=24)
    weights, pooled = model.state_dict(), vectors(tmp_path / "encoder", TEXTS)
    expected = pooled @ weights["classifier.weight"].T + weights["classifier.bias"]
    assert_close(model.predict(TEXTS), expected)
    assert_close(model.extract("pooling").predict(TEXTS), pooled)
    assert {name for name in weights if "classifier" not in name} == set(stored(tmp_path / "whole"))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_language_model_gives_mean_vectors_or_takes_a_new_head(family, tmp_path):
    write(tmp_path, family, "ForMaskedLM")
    assert_close(zoo.pretrained(tmp_path).predict(TEXTS), vectors(tmp_path, TEXTS))
    model = zoo.pretrained(tmp_path, classes=2, max_length=8, freeze_body=True)
    before, ids = model.state_dict(), state_of(model).description.tokenizer.padded(TEXTS)
    data = ids, np.arange(5) % 2
    sparkdl.fit(model, data, loss="cross_entropy", optimizer=optim.SGD(lr=0.1), progress=False)
    changed = {name for name, x in model.state_dict().items() if (x != before[name]).any()}
    assert changed == before.keys() - stored(tmp_path).keys()
    assert len(changed) == 4
    model.reset(seed=0)
    np.testing.assert_equal(model.state_dict(), before)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_shards_of_half_precision(dtype, tmp_path):
    peer = write(tmp_path, "bert", hidden_act="gelu_new")
    (tmp_path / "model.safetensors").unlink()
    peer.to(dtype).save_pretrained(tmp_path, max_shard_size="4KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    assert_close(zoo.pretrained(tmp_path).predict(TEXTS), logits(tmp_path, TEXTS))


def test_tensorflows_names_and_stored_positions(tmp_path):
    write(tmp_path, "bert")
    expected = logits(tmp_path, TEXTS)
    arrays = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): array
        for name, array in stored(tmp_path).items()
    }
    arrays["bert.embeddings.position_ids"] = np.arange(24)[None]
    safetensors.numpy.save_file(arrays, tmp_path / "model.safetensors")
    assert_close(zoo.pretrained(tmp_path).predict(TEXTS), expected)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("bert", {}),
        ("bert", {"do_lower_case": False, "tokenize_chinese_chars": False}),
        ("bert", {"added_tokens_decoder": {len(checkpoints.WORDS): {"content": "arrived"}}}),
        ("roberta", {}),
        ("roberta", {"add_prefix_space": True}),
    ],
)
def test_vocabulary_files_without_a_tokenizer_json(family, settings, tmp_path):
    write(tmp_path, family)
    (tmp_path / "tokenizer.json").unlink()
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    if family == "bert":
        (tmp_path / "vocab.txt").write_text("\n".join(checkpoints.WORDS) + "\n", "utf-8")
    else:
        edit(tmp_path / "vocab.json", **checkpoints.numbered(checkpoints.BYTES))
        (tmp_path / "merges.txt").write_text("#version: 0.2\nc a\nca r\n")
    pairs = [*TEXTS, "a [SEP] b</s>"], ["the card"] * 6
    assert_close(zoo.pretrained(tmp_path).predict(*pairs), logits(tmp_path, *pairs, max_length=24))


def test_the_tokenizers_settings_come_before_its_json(tmp_path):
    write(tmp_path, "bert")
    edit(tmp_path / "tokenizer_config.json", do_lower_case=False)
    assert_close(zoo.pretrained(tmp_path).predict(TEXTS), logits(tmp_path, TEXTS))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "mpnet"}, "model_type among bert, .* got 'mpnet'.*sparkdl.from_torch"),
        ({"auto_map": {"AutoModel": "own.Own"}}, "auto_map .* no code from a folder is run"),
        ({"position_embedding_type": "relative_key"}, "its position_embedding_type makes it"),
        ({"architectures": ["BertForTokenClassification"]}, "whole rows. Give classes="),
        ({"hidden_act": "mish"}, "hidden_act: expected one of 'gelu'"),
        ({"num_attention_heads": 5}, "expected heads that divide 12, got 5"),
        ({"hidden_size": "12"}, "hidden_size: expected an integer"),
        ({"vocab_size": 20}, "its tokenizer has 1.. tokens, but the network has vectors for 20"),
        ({"num_hidden_layers": 1}, r"is no bert: .*unexpected bert\.encoder\.layer\.1\."),
        ({"num_hidden_layers": 3}, r"is no bert: .*missing bert\.encoder\.layer\.2\."),
    ],
)
def test_a_configuration_that_is_refused(changes, message, tmp_path):
    write(tmp_path, "bert")
    edit(tmp_path / "config.json", **changes)
    with pytest.raises(ValueError, match=message):
        zoo.pretrained(tmp_path)


def test_a_folder_or_an_argument_that_is_refused(tmp_path):
    write(tmp_path, "roberta")
    with pytest.raises(ValueError, match="max_length: expected an integer of at most 24, got 25"):
        zoo.pretrained(tmp_path, max_length=25)
    with pytest.raises(ValueError, match=r"input_shape: .* give max_length"):
        zoo.pretrained(tmp_path, (16,))
    (tmp_path / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(ValueError, match=r"pytorch_model\.bin, can run code .* save_pretrained"):
        zoo.pretrained(tmp_path)
    edit(tmp_path / "model.safetensors.index.json", weight_map={"a": "../model.safetensors"})
    with pytest.raises(ValueError, match="a shard: expected a name within the folder"):
        zoo.pretrained(tmp_path)
    (tmp_path / "tokenizer.json").write_text("{}")
    with pytest.raises(ValueError, match="its tokenizer cannot be read"):
        zoo.pretrained(tmp_path)
    (tmp_path / "tokenizer.json").unlink()
    with pytest.raises(ValueError, match=r"has no tokenizer: .*AutoTokenizer"):
        zoo.pretrained(tmp_path)
    (tmp_path / "modules.json").write_text('[{"path": "", "type": "own.Transformer"}]')
    with pytest.raises(ValueError, match=r"'own\.Transformer', and no code from a folder is run"):
        zoo.pretrained(tmp_path)


@pytest.mark.parametrize("family", ["bert", "distilbert"])
def test_an_encoder_is_quantized_on_a_list_of_texts(family, tmp_path):
    sizes = {"dim": 129, "hidden_dim": 130, "hidden_size": 129, "intermediate_size": 130}
    write(
        tmp_path, family, **{x: y for x, y in sizes.items() if ("dim" in x) == (family != "bert")}
    )
    model, texts = zoo.pretrained(tmp_path), sentences(200)[0]
    sparkdl.quantize(model, texts[:100]).save(tmp_path / "small")
    small = sparkdl.load(tmp_path / "small")
    assert state_of(small).graph.quantized
    exact = model.predict(texts[100:])
    assert np.linalg.norm(small.predict(texts[100:]) - exact) < 0.1 * np.linalg.norm(exact)


REAL_TEXTS = [
    "I am still waiting on my card?",
    "",
    " \t\n",
    "The transfer has not arrived, and nobody can tell me why. " * 200,
    "Где моя карта? 我的卡在哪里 أين بطاقتي मेरा कार्ड कहाँ है 💳 Ünïcödé",
]


@pytest.mark.full
@pytest.mark.parametrize(
    "name",
    [
        "sentence-transformers/all-MiniLM-L6-v2",
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "google-bert/bert-base-uncased",
        "FacebookAI/roberta-base",
        "FacebookAI/xlm-roberta-base",
    ],
)
def test_a_real_encoder(name):
    got, expected = zoo.pretrained(name).predict(REAL_TEXTS), vectors(name, REAL_TEXTS)
    print(f"{name}: largest difference {np.abs(got - expected).max():.1e}")
    assert_close(got, expected, 1e-4)


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", [REAL_TEXTS]),
        ("cross-encoder/ms-marco-MiniLM-L6-v2", [REAL_TEXTS, REAL_TEXTS[::-1]]),
    ],
)
def test_a_real_classifier(name, columns):
    got, expected = zoo.pretrained(name).predict(*columns), logits(name, *columns)
    print(f"{name}: largest difference {np.abs(got - expected).max():.1e}")
    assert_close(got, expected, 1e-4)


@pytest.mark.full
def test_a_real_vision_transformer():
    name = "google/vit-base-patch16-224"
    pixels = np.random.default_rng(0).integers(0, 256, (2, 3, 14, 14)).repeat(16, 2).repeat(16, 3)
    peer = transformers.AutoModelForImageClassification.from_pretrained(name)
    expected = peer(torch.from_numpy(pixels / 127.5 - 1).float()).logits.detach().numpy()
    got = zoo.pretrained(name).predict(pixels)
    print(f"{name}: largest difference {np.abs(got - expected).max():.1e}")
    assert_close(got, expected, 1e-4)


def test_a_vector_is_not_trained_as_the_scores_of_classes(tmp_path):
    write(tmp_path, "bert", "")
    with pytest.raises(ValueError, match=r"it gives a vector.*classes="):
        sparkdl.fit(zoo.pretrained(tmp_path), (TEXTS, np.arange(5)), optimizer=optim.Adam(0.1))


@pytest.mark.parametrize("file", ["tokenizer_config.json", "tokenizer.json"])
def test_a_tokenizer_that_cuts_the_start_does_so_here_and_in_its_export(file, tmp_path):
    write(source := tmp_path / "source", "bert")
    stored = {"direction": "Left", "max_length": 9, "strategy": "LongestFirst", "stride": 0}
    edit(
        source / file, **{"truncation_side": "left"} if "config" in file else {"truncation": stored}
    )
    zoo.pretrained(source).save(tmp_path / "model")
    sparkdl.to_huggingface(model := sparkdl.load(tmp_path / "model"), tmp_path / "out")
    texts = ["the card " * 20 + "a b c", "a b c " + "the card " * 400, "the"]
    for folder in source, tmp_path / "out":
        assert_close(model.predict(texts), logits(folder, texts))
        assert_close(model.predict(texts, texts[::-1]), logits(folder, texts, texts[::-1]))


@pytest.mark.parametrize("family", ["roberta", "xlm-roberta"])
def test_roberta_gives_no_position_to_a_padding_token_in_the_text(family, tmp_path):
    peer, texts = write(tmp_path, family), ["a<pad>b <pad><pad> card", "<pad>", "the card"]
    model, output = zoo.pretrained(tmp_path), peer(**encoded(tmp_path, texts)).logits
    assert_same_gradients(model, [texts], peer, output, tmp_path / "gradients")
    sparkdl.to_onnx(model, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    ids = {session.get_inputs()[0].name: state_of(model).description.tokenizer.padded(texts)}
    assert_close(session.run(None, ids)[0], output.detach().numpy())


def test_a_stored_head_for_several_labels_has_their_names(tmp_path):
    names = ["late", "lost", "rude"]
    write(
        tmp_path, "bert", id2label=dict(enumerate(names)), problem_type="multi_label_classification"
    )
    model = zoo.pretrained(tmp_path)
    scored = sparkdl.predict(model, pa.table({"text": TEXTS}), features="text").to_pydict()
    assert (model.class_names, named_output(state_of(model))) == (names, None)
    assert_close(np.array(scored["probability"]), 1 / (1 + np.exp(-logits(tmp_path, TEXTS))))


def test_a_folder_of_adapters_is_refused_with_the_remedy(tmp_path):
    edit(tmp_path / "adapter_config.json", peft_type="LORA")
    with pytest.raises(ValueError, match=r"only the adapters of peft.*merge_and_unload"):
        zoo.pretrained(tmp_path)
