"""The architectures, each with the widths of a small real model. It imports no PyTorch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Settings = Mapping[str, Any]


@dataclass(frozen=True)
class Architecture:
    title: str
    model_type: str  # `transformers`' name for it.
    settings: Settings  # Of its config, where they are not the defaults.
    tiny: Settings  # What a rehearsal changes.
    # The tokens, frames or images of a timed step on the CPU; and in bfloat16 without its hardware.
    # A fraction of an image is a smaller one.
    timed: tuple[int, float]
    weighed: int = 2048
    sequence: int = 1024  # More tokens or frames than these make a batch.
    unit: Literal["tokens", "frames", "images"] = "tokens"
    width: str = "hidden_size"  # The config's name for the input's width.
    note: str = "1 layer"
    part: str = ""  # The submodule that is run.
    # The arguments that take the input. With none, it is the first.
    arguments: tuple[str, ...] = ("inputs_embeds",)
    left_out: tuple[str, ...] = ("norm",)  # Submodules that a deep model has only once.
    adapted: tuple[str, ...] = ()  # LoRA's targets, where `all-linear` fails.
    adapts_experts: bool = False  # Whether `all-linear` takes in its experts' Parameters.
    options: Settings = field(default_factory=dict)  # Of `from_config`.


def _layer(width: int, hidden: int, heads: int, shared: int = 0, **more: Any) -> dict[str, Any]:
    sizes = {"hidden_size": width, "intermediate_size": hidden, "num_attention_heads": heads}
    sizes |= {"num_key_value_heads": shared} if shared else {}
    return sizes | {"num_hidden_layers": 1} | more


def _experts(
    title: str,
    model_type: str,
    settings: Settings,
    tiny: Settings,
    timed: tuple[int, int],
    experts: str,
    looped: bool = False,
) -> Architecture:
    note = f"1 layer, {experts} experts, {'looped' if looped else 'grouped'}"
    options = {"experts_implementation": "eager" if looped else "grouped_mm"}
    adapts = model_type != "gpt_oss"
    return Architecture(
        title, model_type, settings, tiny, timed, note=note, adapts_experts=adapts, options=options
    )


def _whole(
    title: str, model_type: str, settings: Settings, tiny: Settings, **more: Any
) -> Architecture:
    fixed: dict[str, Any] = {"note": "all layers", "arguments": (), "left_out": ()}
    return Architecture(title, model_type, settings, tiny, **fixed | more)


_TINY = _layer(32, 64, 2, 2, head_dim=16)
_TINY_ENCODER = _layer(32, 64, 2)
_TINY_EXPERTS = _TINY | {"moe_intermediate_size": 16}

ARCHITECTURES = {
    "llama": Architecture("Llama 3.2 1B", "llama", _layer(2048, 8192, 32, 8), _TINY, (128, 2)),
    "qwen3": Architecture(
        "Qwen3 0.6B", "qwen3", _layer(1024, 3072, 16, 8, head_dim=128), _TINY, (256, 8)
    ),
    "gemma2": Architecture(
        "Gemma 2 2B",
        "gemma2",
        _layer(2304, 9216, 8, 4, head_dim=256),
        _TINY,
        (96, 2),
        note="1 layer, eager attention",
        options={"attn_implementation": "eager"},
    ),
    "phi3": Architecture("Phi-3 mini", "phi3", _layer(3072, 8192, 32, 32), _TINY, (64, 2)),
    "apertus": Architecture("Apertus 8B", "apertus", _layer(4096, 21504, 32, 8), _TINY, (32, 1)),
    "gpt2": Architecture(
        "GPT-2",
        "gpt2",
        {"n_layer": 1},
        {"n_embd": 32, "n_head": 2},
        (512, 16),
        part="h.0",
        arguments=(),
        left_out=(),
    ),
    "bert": Architecture(
        "BERT base",
        "bert",
        _layer(768, 3072, 12),
        _TINY_ENCODER,
        (512, 16),
        sequence=512,
        part="encoder",
        arguments=(),
        left_out=("pooler",),
    ),
    "modernbert": Architecture(
        "ModernBERT base",
        "modernbert",
        _layer(768, 1152, 12, num_hidden_layers=2),
        _TINY_ENCODER | {"num_hidden_layers": 2},
        (512, 16),
        note="2 layers",
        left_out=("final_norm",),  # The embeddings' norm stands for the first layer's.
    ),
    "vit": Architecture(
        "ViT-B/16",
        "vit",
        _layer(768, 3072, 12),
        _TINY_ENCODER,
        (3 * 197, 16),
        weighed=10 * 197,
        sequence=197,
        part="layers.0",
        arguments=(),
        left_out=("pooler",),
    ),
    "t5": Architecture(
        "T5 v1.1 small",
        "t5",
        {"d_ff": 1024, "num_heads": 6, "num_layers": 1, "feed_forward_proj": "gated-gelu"},
        {"d_model": 32, "d_ff": 64, "d_kv": 8},
        (512, 32),
        sequence=512,
        note="1 layer of each stack",
        arguments=("inputs_embeds", "decoder_inputs_embeds"),
        left_out=tuple(
            f"{stack}.{name}"
            for stack in ("encoder", "decoder")
            for name in ("final_layer_norm", "dropout")
        ),
    ),
    "whisper": Architecture(
        "Whisper tiny",
        "whisper",
        {"encoder_layers": 1, "decoder_layers": 0},
        {"d_model": 24, "encoder_ffn_dim": 64},
        (1500, 64),
        weighed=3000,
        sequence=1500,
        note="1 encoder layer",
        part="encoder.layers.0",
        arguments=(),
        left_out=(),
    ),
    "mixtral": _experts(
        "Mixtral 8x7B",
        "mixtral",
        _layer(4096, 14336, 32, 8, num_local_experts=2),
        _TINY,
        (32, 1),
        "2 of 8",
    ),
    "qwen3-moe": _experts(
        "Qwen3 30B-A3B",
        "qwen3_moe",
        _layer(2048, 6144, 32, 4, head_dim=128, moe_intermediate_size=768, num_experts=12),
        _TINY_EXPERTS,
        (96, 2),
        "12 of 128",
    ),
    "deepseek-v3": _experts(
        "DeepSeek-V3 (Moonlight 16B)",
        "deepseek_v3",
        _layer(2048, 11264, 16, 16, moe_intermediate_size=1408, q_lora_rank=None)
        | {"n_routed_experts": 8, "num_experts_per_tok": 6, "n_shared_experts": 2}
        | {"n_group": 1, "topk_group": 1, "first_k_dense_replace": 0},
        _layer(32, 64, 2, 2, moe_intermediate_size=16, kv_lora_rank=16),
        (64, 2),
        "8 of 64",
    ),
    "gpt-oss": _experts(
        "gpt-oss 20B",
        "gpt_oss",
        _layer(2880, 2880, 64, 8, head_dim=64, num_local_experts=4),
        _TINY,
        (64, 2),
        "4 of 32",
    ),
    "llama4": Architecture(
        "Llama 4 Scout",
        "llama4_text",
        _layer(5120, 8192, 40, 8, head_dim=128, num_local_experts=2),
        _TINY,
        (32, 1),
        note="1 layer, 2 of 16 experts, batched",
        adapted=tuple(f"{name}_proj" for name in ("q", "k", "v", "o", "gate", "up", "down")),
    ),
    "olmoe": _experts(
        "OLMoE 1B-7B",
        "olmoe",
        _layer(2048, 1024, 16, 16, num_experts=8),
        _TINY,
        (64, 2),
        "8 of 64",
        looped=True,
    ),
    "qwen3-next": _experts(
        "Qwen3-Next 80B-A3B",
        "qwen3_next",
        _layer(2048, 5120, 16, 2, num_experts=12, layer_types=["linear_attention"]),
        _TINY_EXPERTS
        | {"shared_expert_intermediate_size": 16}
        | {"linear_key_head_dim": 8, "linear_value_head_dim": 8}
        | {"linear_num_key_heads": 2, "linear_num_value_heads": 4},
        (96, 2),
        "linear attention, 12 of 512",
    ),
    "mamba": Architecture(
        "Mamba 130M",
        "mamba",
        {"num_hidden_layers": 1},
        {"hidden_size": 16},
        (128, 32),
        weighed=512,
        sequence=64,  # The backward pass of its plain scan takes quadratic time.
        left_out=("norm_f",),
        adapted=("in_proj", "x_proj"),
    ),
    "mamba2": Architecture(
        "Mamba 2 130M",
        "mamba2",
        {"num_hidden_layers": 1, "hidden_size": 768, "num_heads": 24, "n_groups": 1},
        {"hidden_size": 16, "num_heads": 4, "head_dim": 8, "state_size": 8, "chunk_size": 8},
        (256, 32),
        left_out=("norm_f",),
        adapted=("in_proj",),
    ),
    "convnext": _whole(
        "ConvNeXt-T",
        "convnext",
        {"layer_scale_init_value": 0.1},  # At 1e-6, no block would show in the check.
        {"hidden_sizes": [8, 8, 16, 16], "depths": [1, 1, 1, 1], "image_size": 32},
        timed=(1, 1 / 16),
        weighed=4,
        unit="images",
    ),
    "efficientnet": _whole(
        "EfficientNet-B0",
        "efficientnet",
        {"width_coefficient": 1.0, "depth_coefficient": 1.0, "hidden_dim": 1280, "image_size": 224},
        {"width_coefficient": 0.1, "depth_coefficient": 0.1, "hidden_dim": 128, "image_size": 64},
        timed=(2, 1 / 2),
        weighed=4,
        unit="images",
    ),
    "dac": _whole(
        "DAC",
        "dac",
        {},
        {"encoder_hidden_size": 2, "decoder_hidden_size": 32, "codebook_size": 4},
        timed=(6, 1),
        weighed=32,
        sequence=32,
        unit="frames",
        note="the decoder",
        part="decoder",
        left_out=("encoder", "quantizer"),
    ),
    "hifigan": _whole(
        "HiFi-GAN (SpeechT5's)",
        "speecht5_hifigan",
        {},
        {"upsample_initial_channel": 32},
        timed=(16, 2),
        weighed=128,
        sequence=32,
        unit="frames",
        width="model_in_dim",
    ),
}
