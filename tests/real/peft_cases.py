"""Tiny models and PEFT's settings, for sweep_adapters.py."""

from dataclasses import dataclass, field

from fixtures.names.models import MODELS, SIZES
from support.pairs import PAIRS


@dataclass
class Case:
    type: str  # transformers' model_type
    config: dict
    trained: str = "AutoModelForCausalLM"
    stored: str | None = None  # the class of the base, if it is another
    lora: dict = field(default_factory=dict)  # beyond all-linear
    loading: dict = field(default_factory=dict)
    tokens: int | None = None  # the vocabulary is resized to this
    pair: str | None = None  # of fixtures/names, whose GGUF is a base too
    withheld: str | None = None  # the reason why there is no folder, or no merge


def family(name, **lora):
    model = MODELS[name]
    return Case(model.type, SIZES | model.config, model.network, lora=lora, pair=name)


LAYERS = {"hidden_size": 32, "intermediate_size": 24, "num_hidden_layers": 2}
LAYERS |= {"num_attention_heads": 4}
TEXT = LAYERS | {"vocab_size": 12, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
IMAGES = LAYERS | {"image_size": 16, "patch_size": 4}
SWIN = {"image_size": 16, "patch_size": 2, "embed_dim": 8, "depths": [1, 1], "num_heads": [2, 2]}
SWIN |= {"window_size": 2}
SEGFORMER = {"hidden_sizes": [8] * 4, "num_attention_heads": [2] * 4, "depths": [1] * 4}
SEGFORMER |= {"decoder_hidden_size": 8, "sr_ratios": [2, 2, 1, 1]}
WAVES = TEXT | {"conv_dim": [8, 8], "conv_stride": [4, 2], "conv_kernel": [4, 2]}
WAVES |= {"num_conv_pos_embeddings": 4, "num_conv_pos_embedding_groups": 2}
TWO_STACKS = {
    "vocab_size": 12, "d_model": 32, "encoder_layers": 1, "decoder_layers": 1,
    "encoder_attention_heads": 4, "decoder_attention_heads": 4, "encoder_ffn_dim": 24,
    "decoder_ffn_dim": 24, "pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2,
    "decoder_start_token_id": 2,
}  # fmt: skip
WHISPER = TWO_STACKS | {"num_mel_bins": 8, "max_source_positions": 8, "begin_suppress_tokens": None}
RESNET = {"model_type": "resnet", "embedding_size": 8, "hidden_sizes": [8, 8], "depths": [1, 1]}
DETR = TWO_STACKS | {"num_queries": 3, "backbone_config": RESNET | {"out_features": ["stage2"]}}
LLAMA = TEXT | {"num_key_value_heads": 2}
TIED = LLAMA | {"tie_word_embeddings": True}
DISTILBERT = {"vocab_size": 12, "dim": 32, "hidden_dim": 24, "n_layers": 1, "n_heads": 4}
MODERNBERT = TEXT | {"cls_token_id": 1, "sep_token_id": 2}
MULTIMODAL = {"image_token_id": 11, "text_config": TIED | {"model_type": "llama"}}
LLAVA = MULTIMODAL | {"vision_config": IMAGES | {"model_type": "clip_vision_model"}}
GEMMA3 = {"image_token_id": 11, "text_config": LLAMA | {"head_dim": 8}, "vision_config": IMAGES}
GEMMA3 |= {"mm_tokens_per_image": 16}
ROPE = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [1, 1, 2]}
QWEN_VL = {
    "text_config": LLAMA | {"rope_parameters": ROPE},
    "vision_config": {"depth": 1, "hidden_size": 16, "intermediate_size": 8, "num_heads": 2},
}

FOR_IMAGES, FOR_SOUNDS = "AutoModelForImageClassification", "AutoModelForAudioClassification"
FOR_TEXTS, FOR_MASKS = "AutoModelForSequenceClassification", "AutoModelForMaskedLM"
CAUSAL, SEQ2SEQ, BARE = "AutoModelForCausalLM", "AutoModelForSeq2SeqLM", "AutoModel"
SPEECH, VISUAL = "AutoModelForSpeechSeq2Seq", "AutoModelForImageTextToText"

OTHERS = {
    **{
        name: Case(name, IMAGES, FOR_IMAGES)
        for name in ("vit", "beit", "dinov2", "dinov2_with_registers", "ijepa", "vit_msn")
    },
    "deit": Case("deit", IMAGES, BARE),
    "dinov2-swiglu": Case("dinov2", IMAGES | {"use_swiglu_ffn": True}, BARE),
    "dinov3_vit": Case("dinov3_vit", IMAGES, BARE),
    "swin": Case("swin", SWIN, FOR_IMAGES),
    "swinv2": Case("swinv2", SWIN, FOR_IMAGES),
    "segformer": Case("segformer", SEGFORMER, "AutoModelForSemanticSegmentation"),
    "convnext": Case("convnext", {"hidden_sizes": [8] * 4, "depths": [1] * 4}, FOR_IMAGES),
    "detr": Case("detr", DETR, "AutoModelForObjectDetection"),
    "conditional_detr": Case("conditional_detr", DETR, "AutoModelForObjectDetection"),
    "clip": Case("clip", {"text_config": TEXT, "vision_config": IMAGES}, BARE),
    "siglip": Case("siglip", {"text_config": TEXT, "vision_config": IMAGES}, BARE),
    "clip_vision_model": Case("clip_vision_model", IMAGES, BARE),
    "llava": Case("llava", LLAVA, VISUAL),
    "gemma3": Case("gemma3", GEMMA3, VISUAL),
    "qwen2_5_vl": Case("qwen2_5_vl", QWEN_VL, VISUAL),
    "whisper": Case("whisper", WHISPER, SPEECH),
    **{name: Case(name, WAVES, "AutoModelForCTC") for name in ("wav2vec2", "hubert", "wavlm")},
    "audio-spectrogram-transformer": Case(
        "audio-spectrogram-transformer", LAYERS | {"num_mel_bins": 16, "max_length": 16}, FOR_SOUNDS
    ),
    **{name: Case(name, TEXT, BARE) for name in ("nomic_bert", "gte", "jina_embeddings_v3")},
    "modernbert": Case("modernbert", MODERNBERT, FOR_MASKS),
    "bart": Case("bart", TWO_STACKS, SEQ2SEQ),
}

THREE = {"num_labels": 3}
SEQ_CLS = {"task_type": "SEQ_CLS"}


def new_head(name, config, stored, trained=FOR_TEXTS, lora=SEQ_CLS, **rest):
    loading = THREE | {"ignore_mismatched_sizes": True}
    return Case(name, config, trained, stored, lora, loading, **rest)


QUERIES = {"target_modules": ["q_proj", "query"]}
SAVED = {"modules_to_save": ["classifier"]}
HEADS = {
    "llama": new_head("llama", LLAMA, CAUSAL),
    "llama-resized": new_head("llama", LLAMA, CAUSAL, tokens=14),
    "llama-tokens": new_head(
        "llama",
        TIED,
        CAUSAL,
        "AutoModelForTokenClassification",
        {"task_type": "TOKEN_CLS"} | QUERIES,
    ),
    "gpt2": new_head("gpt2", TEXT, BARE),
    "bert": new_head("bert", TEXT, "AutoModelForPreTraining"),
    "bert-bare": new_head("bert", TEXT, BARE),
    "bert-relabelled": new_head("bert", TEXT, FOR_TEXTS),
    "bert-answers": new_head(
        "bert",
        TEXT,
        FOR_MASKS,
        "AutoModelForQuestionAnswering",
        {"task_type": "QUESTION_ANS"} | QUERIES,
    ),
    "roberta": new_head("roberta", TEXT, FOR_MASKS),
    "xlm-roberta": new_head("xlm-roberta", TEXT, BARE),
    "distilbert": new_head("distilbert", DISTILBERT, FOR_MASKS),
    "modernbert": new_head("modernbert", MODERNBERT, FOR_MASKS),
    "deberta": new_head(
        "deberta-v2",
        TEXT | {"pooler_hidden_size": 32},
        BARE,
        lora=SEQ_CLS | {"modules_to_save": ["pooler"]},
    ),
    "deberta-random-pooler": new_head(
        "deberta-v2",
        TEXT | {"pooler_hidden_size": 32},
        BARE,
        lora=SEQ_CLS | {"target_modules": ["query_proj"]},
        withheld="pooler.dense.weight, which was random",
    ),
    "vit": new_head("vit", IMAGES, BARE, FOR_IMAGES, SAVED),
    "vit-as-text": new_head("vit", IMAGES, BARE, FOR_IMAGES),
    "swin": new_head("swin", SWIN, FOR_IMAGES, FOR_IMAGES, SAVED),
    "dinov2": new_head("dinov2", IMAGES, BARE, FOR_IMAGES, SAVED),
    "dinov2-unsaved": new_head("dinov2", IMAGES, BARE, FOR_IMAGES, {}, withheld="modules_to_save"),
    "wav2vec2": Case(
        "wav2vec2",
        WAVES,
        "AutoModelForCTC",
        BARE,
        {"modules_to_save": ["lm_head"]},
        {"vocab_size": 15},
    ),
}
HEADS["bert-answers"].loading = {}

Q = ["q_proj"]
TYING = {"ensure_weight_tying": True}
TABLES = {
    "embeddings": {"target_modules": [*Q, "embed_tokens"]},
    "head": {"target_modules": [*Q, "lm_head"]},
    "both": {"target_modules": [*Q, "embed_tokens", "lm_head"]},
    "both-dora": {"target_modules": [*Q, "embed_tokens", "lm_head"], "use_dora": True},
    "embeddings-tying": {"target_modules": [*Q, "embed_tokens"]} | TYING,
    "head-tying": {"target_modules": [*Q, "lm_head"]} | TYING,
    "saved-embeddings": {"modules_to_save": ["embed_tokens"]},
    "saved-head": {"modules_to_save": ["lm_head"]},
    "saved-both": {"modules_to_save": ["embed_tokens", "lm_head"]},
    "saved-tying": {"modules_to_save": ["embed_tokens"]} | TYING,
    "tokens": {"trainable_token_indices": [7, 1, 2]},
    "tokens-apart": {"trainable_token_indices": {"embed_tokens": [1, 2], "lm_head": [3]}},
    "neither": {},
}
TIES = {
    f"{name}{'-tied' if tied else ''}{'-resized' if tokens else ''}": Case(
        "llama", TIED if tied else LLAMA, lora=lora, tokens=tokens
    )
    for name, lora in TABLES.items()
    for tied in (False, True)
    for tokens in (None, 15)
}
# For these, PEFT saves only the table that it has adapted.
for half in ("embeddings", "head", "embeddings-tying", "head-tying"):
    TIES[f"{half}-resized"].withheld = "lacks one of its tables"
WORDS = {"target_modules": ["query", "word_embeddings"], "bias": "all"}
TIES |= {
    "bert-biases": Case("bert", TEXT, FOR_MASKS, lora={"bias": "all"}),
    "bert-resized": Case("bert", TEXT, FOR_MASKS, tokens=15),
    "bert-embeddings": Case("bert", TEXT, FOR_MASKS, lora=WORDS),
    "bert-saved": Case("bert", TEXT, FOR_MASKS, lora={"modules_to_save": ["cls"]}),
    "roberta-embeddings": Case("roberta", TEXT, FOR_MASKS, lora=WORDS),
    "gpt2-embeddings": Case("gpt2", TEXT, lora={"target_modules": ["c_attn", "wte"]}),
    "bart-head": Case("bart", TWO_STACKS, SEQ2SEQ, lora=TABLES["head"]),
    "bart-resized": Case("bart", TWO_STACKS, SEQ2SEQ, tokens=15),
    "whisper-head": Case("whisper", WHISPER, SPEECH, lora={"target_modules": [*Q, "proj_out"]}),
    "gemma3-embeddings": Case("gemma3", GEMMA3, VISUAL, lora=TABLES["embeddings"]),
    "gemma3-resized": Case("gemma3", GEMMA3, VISUAL, lora=TABLES["saved-both"], tokens=15),
    "t5-head": Case(
        "t5", MODELS["t5"].config | {"vocab_size": 12}, SEQ2SEQ,
        lora={"target_modules": ["q", "lm_head"]}, withheld="unties lm_head.weight",
    ),
}  # fmt: skip

STACKS = ["experts.gate_up_proj", "experts.down_proj"]
WITH_EXPERTS = [
    name
    for name in PAIRS
    if name in MODELS
    and any(size and "experts" in key for key, size in MODELS[name].config.items())
]
EXPERTS = {name: family(name, target_parameters=STACKS) for name in WITH_EXPERTS}
EXPERTS["nemotron_h-experts"].lora["target_parameters"] = ["experts.up_proj", "experts.down_proj"]
SQUARE = {"intermediate_size": 32, "moe_intermediate_size": 32}
for name in ("gpt_oss", "llama4_text", "qwen3_moe"):
    EXPERTS[f"{name}-square"] = family(name, target_parameters=["down_proj"], use_rslora=True)
    EXPERTS[f"{name}-square"].config |= SQUARE
    EXPERTS[f"{name}-square"].pair = None
    EXPERTS[f"{name}-square"].lora["target_modules"] = Q

GROUPS = {
    "family": {name: family(name) for name in PAIRS if name in MODELS},
    "other": OTHERS,
    "head": HEADS,
    "ties": TIES,
    "experts": EXPERTS,
}
CASES = {f"{kind}/{name}": case for kind, cases in GROUPS.items() for name, case in cases.items()}
