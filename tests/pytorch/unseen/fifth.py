from tests.pytorch.architectures import ENCODER, TEXT, hugging_face, normal, tokens

DECODER = TEXT | {"num_hidden_layers": 1, "num_key_value_heads": 1, "head_dim": 8}
ONE_LAYER = {"num_hidden_layers": 1}

ROUND = {
    "electra": hugging_face(
        "ElectraForTokenClassification", tokens, **TEXT | ONE_LAYER, embedding_size=8
    ),
    "qwen3": hugging_face("Qwen3ForSequenceClassification", tokens, **DECODER, pad_token_id=0),
    # In float64 PyTorch gives NaN for a window that holds only padding, so this one is longer.
    "gemma2": hugging_face("Gemma2ForCausalLM", tokens, **DECODER, sliding_window=4),
    "opt": hugging_face(
        "OPTForCausalLM", tokens, **TEXT | ONE_LAYER, ffn_dim=24, word_embed_proj_dim=8
    ),
    "roformer": hugging_face("RoFormerForMaskedLM", tokens, **TEXT | ONE_LAYER, embedding_size=16),
    "squeezebert": hugging_face(
        "SqueezeBertForSequenceClassification", tokens, **TEXT | ONE_LAYER, embedding_size=16
    ),
    "deit": hugging_face(
        "DeiTForImageClassificationWithTeacher",
        normal(3, 8, 8),
        **ENCODER | ONE_LAYER,
        image_size=8,
        patch_size=4,
    ),
    "convnext_v2": hugging_face(
        "ConvNextV2ForImageClassification",
        normal(3, 16, 16),
        num_stages=2,
        depths=[1, 1],
        hidden_sizes=[4, 8],
    ),
    "bit": hugging_face(
        "BitForImageClassification",
        normal(3, 16, 16),
        embedding_size=8,
        depths=[1, 1],
        hidden_sizes=[8, 16],
        num_groups=2,
    ),
    "hubert": hugging_face(
        "HubertForSequenceClassification",
        normal(40),
        **ENCODER | ONE_LAYER,
        conv_dim=[4, 4],
        conv_stride=[2, 2],
        conv_kernel=[4, 3],
        num_conv_pos_embeddings=4,
        num_conv_pos_embedding_groups=2,
        apply_spec_augment=False,
    ),
}
