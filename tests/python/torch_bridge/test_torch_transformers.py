"""`patch` on the real classes of `transformers`: tiny random ones, then pretrained models."""

import importlib
import pickle

import pytest
import torch
import transformers
from transformers.activations import ACT2FN

from nonlin.torch import patch, unpatch
from nonlin.torch._patch import gates
from patch_support import assert_same, patched_copy, sample, saved_bytes, stock_ops

TANH_GELU = "gelu(approximate='tanh')"
SPELLINGS = {
    "gelu": "gelu",
    "gelu_python": "gelu",
    "gelu_new": TANH_GELU,
    "gelu_fast": TANH_GELU,
    "gelu_accurate": TANH_GELU,
    "gelu_pytorch_tanh": TANH_GELU,
    "quick_gelu": "quick_gelu",
    "relu2": "relu_squared",
    "silu": "silu",
    "mish": "mish",
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_spelling_is_recognised(name):
    ours, report = patched_copy(ACT2FN[name])
    assert [entry.detail for entry in report.replaced] == [SPELLINGS[name]]
    assert_same(pickle.loads(pickle.dumps(ours)), ACT2FN[name])
    assert any(op.startswith("Nonlin") for op in stock_ops(ours, sample()))


@pytest.mark.parametrize("name", ["gelu_10", "laplace"])
def test_an_activation_that_nonlin_lacks_is_skipped(name):
    report = patch(ACT2FN[name])
    assert (len(report.replaced), len(report.skipped)) == (0, 1)


def tiny(model_type, **settings):
    sizes = {"vocab_size": 32, "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 8}
    tokens = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    config = transformers.AutoConfig.for_model(model_type, **sizes | heads | tokens | settings)
    torch.manual_seed(0)
    auto = transformers.AutoModelForTextEncoding if model_type == "t5" else transformers.AutoModel
    model = auto.from_config(config)
    with torch.no_grad():  # Large enough to reach the curves' bends and the clamps.
        for name, weight in model.named_parameters():
            if weight.dim() > 1 and "attn" not in name.lower():
                weight.normal_(std=1)
    return model


def hidden_and_gradients(model):
    torch.manual_seed(1)
    hidden = model(torch.arange(3, 15).reshape(2, 6))[0]
    gradients = torch.autograd.grad(
        hidden.sin().mean(), list(model.parameters()), allow_unused=True
    )
    return hidden, [each for each in gradients if each is not None]


def assert_same_model(ours, stock):
    torch.testing.assert_close(*map(hidden_and_gradients, (ours, stock)), rtol=1e-3, atol=1e-4)


EXPERTS = {"num_local_experts": 2, "num_experts_per_tok": 2}


@pytest.mark.parametrize(
    ("model_type", "settings", "detail"),
    [
        ("llama", {}, "swiglu, gated by gate_proj"),
        ("gemma", {}, "geglu(approximate='tanh'), gated by gate_proj"),
        ("phi3", {}, "swiglu"),
        ("modernbert", {}, "geglu"),
        ("t5", {"feed_forward_proj": "gated-gelu", "d_ff": 24}, "gated by wi_0"),
        ("mixtral", EXPERTS, "swiglu, wherever `_apply_gate` is called"),
        ("gpt_oss", EXPERTS, "clamped_swiglu, gated by the even columns of its input"),
    ],
)
def test_a_gated_mlp_is_fused(model_type, settings, detail):
    stock = tiny(model_type, **settings)
    ours, report = patched_copy(stock, save_memory=True)
    assert [detail in entry.detail for entry in report.fused] == [True], report
    assert any(op.endswith("glu") for op in stock_ops(ours, torch.ones(1, 4, dtype=torch.long)))
    assert_same_model(ours, stock)


ROUTED = {"num_experts_per_tok": 2, "moe_intermediate_size": 24}
ROUTERS = {
    "mixtral": EXPERTS,
    "qwen3_moe": ROUTED | {"num_experts": 4},
    "deepseek_v3": ROUTED
    | {"n_routed_experts": 4, "n_group": 1, "topk_group": 1, "first_k_dense_replace": 0}
    | {"qk_rope_head_dim": 8, "q_lora_rank": 8, "kv_lora_rank": 8},
    "gpt_oss": EXPERTS,
    "llama4_text": {"num_local_experts": 2},
}


@pytest.mark.parametrize("implementation", ["eager", "grouped_mm", "batched_mm"])
@pytest.mark.parametrize("model_type", ROUTERS)
def test_experts_keep_only_their_gate_and_up(model_type, implementation):
    stock = tiny(model_type, **ROUTERS[model_type])
    stock.config._experts_implementation = implementation
    ours, report = patched_copy(stock, save_memory=True)
    assert any(entry.name.endswith(".experts") for entry in report.recomputed), report
    assert_same_model(ours, stock)

    def kept(width):
        sizes = {"intermediate_size": width, "moe_intermediate_size": width}
        model = tiny(model_type, **ROUTERS[model_type] | sizes)
        model.config._experts_implementation = implementation
        patch(model, save_memory=True)
        return saved_bytes(model, torch.arange(32)[None])

    # Two routed experts a token, and a shared one in these two. `batched_mm` copies the weights.
    rows = 32 * (3 if model_type in ("deepseek_v3", "llama4_text") else 2)
    copies = 32 * 2 * 3 * 16 * (implementation == "batched_mm" and model_type != "llama4_text")
    assert kept(48) - kept(24) == 24 * 4 * (2 * rows + copies)


LINEAR_ATTENTION = {
    "num_hidden_layers": 2,
    "layer_types": ["linear_attention", "full_attention"],
    "num_experts": 4,
    "shared_expert_intermediate_size": 8,
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
} | ROUTED


@pytest.mark.parametrize(
    ("model_type", "settings", "gone"),
    [
        ("mamba", {}, {"silu", "softplus"}),
        ("mamba2", {"num_heads": 4, "n_groups": 1, "chunk_size": 4}, {"silu", "softplus"}),
        ("qwen3_next", ROUTED | LINEAR_ATTENTION, {"silu", "softplus"}),
        ("gemma2", {"attn_implementation": "eager"}, {"tanh", "gelu"}),
    ],
)
def test_gates_and_bare_calls_outside_mlps_are_reached(model_type, settings, gone, monkeypatch):
    monkeypatch.setattr(gates, "LEAST_SIGMOID", 1)
    stock, tokens = tiny(model_type, **settings), torch.arange(3, 15).reshape(2, 6)
    for name, weight in stock.named_parameters():
        if "mixer" in name and weight.dim() > 1:
            weight.detach().mul_(0.2)
    ours, _ = patched_copy(stock, save_memory=True)
    assert gone <= stock_ops(stock, tokens) and not gone & stock_ops(ours, tokens)
    assert ("NonlinSigmoidGlu" in stock_ops(ours, tokens)) == (model_type == "qwen3_next")
    assert_same_model(ours, stock)


def test_gemmas_final_softcap_and_whispers_bare_gelu_are_reached():
    gemma = transformers.Gemma2ForCausalLM(tiny("gemma2").config)
    sizes = {"d_model": 12, "encoder_layers": 1, "max_source_positions": 8, "num_mel_bins": 4}
    whisper = transformers.WhisperModel(transformers.WhisperConfig(**sizes)).encoder
    for stock, x in ((gemma, torch.arange(6)[None]), (whisper, torch.randn(1, 4, 16))):
        ours, report = patched_copy(stock, save_memory=True)
        assert not report.skipped and not {"tanh", "gelu"} & stock_ops(ours, x)
        torch.testing.assert_close(ours(x)[0], stock(x)[0])
    assert [entry.name for entry in report.recomputed] == ["conv2", "layers.0.fc2"]


def test_t5_still_casts_for_an_output_layer_kept_in_float32():
    stock = tiny("t5", feed_forward_proj="gated-gelu", d_ff=24).eval()
    stock = stock.encoder.block[0].layer[1].DenseReluDense.double()
    stock.wo.float()
    ours, report = patched_copy(stock)
    assert report.fused
    assert_same(ours, stock, sample(2, 16), rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize(
    ("model_type", "mlp", "settings", "fused"),
    [
        ("falcon_h1", "FalconH1MLP", {"mlp_multipliers": [0.5, 2.0]}, 1),
        ("gemma3n_text", "Gemma3nTextMLP", {}, 0),
        ("bitnet", "BitNetMLP", {}, 0),
    ],
)
def test_an_mlp_that_does_more_still_does_it(model_type, mlp, settings, fused):
    config = transformers.AutoConfig.for_model(model_type, **settings)
    config.hidden_size = 4
    config.intermediate_size = [6] if model_type == "gemma3n_text" else 6
    package = model_type.removesuffix("_text")
    module = importlib.import_module(f"transformers.models.{package}.modeling_{package}")
    stock = getattr(module, mlp)(config).double()
    ours, report = patched_copy(stock, save_memory=True)
    assert (len(report.replaced), len(report.fused)) == (1, fused)
    assert_same(ours, stock)


@pytest.mark.parametrize(
    ("model_type", "settings", "least"),
    [("gpt2", {}, 0.35), ("llama", {}, 0.15), ("bert", {"intermediate_size": 256}, 0.10)],
)
def test_save_memory_shrinks_what_a_block_saves(model_type, settings, least):
    sizes = {"hidden_size": 64, "intermediate_size": 172, "head_dim": 32, "num_hidden_layers": 2}
    stock = tiny(model_type, **sizes | settings).eval()
    ours, _ = patched_copy(stock, save_memory=True)
    tokens = torch.arange(64).reshape(2, 32) % 32
    assert saved_bytes(ours, tokens) <= (1 - least) * saved_bytes(stock, tokens)


TEXT = (
    "The keeper of the lighthouse climbed the stairs at dusk, lit the lamp, and wrote down the "
    "name of each ship that passed before the fog came in."
)


def loss_curve(model, tokens, trained):
    """Trains with dropout on, and puts the weights back."""
    start = [each.detach().clone() for each in trained]
    optimizer, losses = torch.optim.SGD(trained, lr=2e-3), []
    torch.manual_seed(0)
    for _ in range(4):
        loss = model.train()(tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    with torch.no_grad():
        for weight, value in zip(trained, start, strict=True):
            weight.copy_(value)
    return torch.tensor(losses)


@pytest.mark.parametrize(
    ("name", "task", "replaced", "fused", "recomputed"),
    [
        ("distilbert/distilgpt2", "CausalLM", 6, 0, 6),
        ("google-bert/bert-base-uncased", "MaskedLM", 13, 0, 12),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "CausalLM", 30, 30, 30),
    ],
)
def test_a_pretrained_model_predicts_and_trains_as_before(name, task, replaced, fused, recomputed):
    model = getattr(transformers, f"AutoModelFor{task}").from_pretrained(name, dtype=torch.float32)
    tokens = transformers.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt").input_ids
    model.get_input_embeddings().requires_grad_(False)  # It is large, and before every activation.
    trained = [each for each in model.parameters() if each.requires_grad]

    def logits():
        with torch.no_grad():
            return model.eval()(tokens).logits

    stock_logits, stock_losses = logits(), loss_curve(model, tokens, trained)
    report = patch(model, save_memory=True)
    counts = [len(entries) for entries in vars(report).values()]
    assert counts == [replaced, fused, recomputed, 0], report
    torch.testing.assert_close(logits(), stock_logits, rtol=1e-4, atol=5e-4)
    torch.testing.assert_close(loss_curve(model, tokens, trained), stock_losses, rtol=1e-4, atol=0)
    assert stock_losses[-1] < 0.9 * stock_losses[0]
    unpatch(model)
    assert torch.equal(logits(), stock_logits)
