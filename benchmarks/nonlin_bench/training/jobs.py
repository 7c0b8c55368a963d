"""Builds each row: the same job for nonlin, and for every stock version of it."""

import contextlib
import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

import nonlin.torch
from nonlin_bench.timing import Runner
from nonlin_bench.training import (
    language,
    periodic,
    physics,
    plain,
    small,
    sparse,
    transformer,
    vision,
)
from nonlin_bench.training.memory import saved_bytes


@dataclass(frozen=True)
class Version:
    """One way to do a job. Its runner's results are those of the first step."""

    runner: Runner
    saved_bytes: Callable[[], int] | None = None


@dataclass(frozen=True)
class Job:
    size: str
    adopted_by: str
    ours: Version
    stock: Mapping[str, Version]


def _training(model: Any, batch: Sequence[Tensor]) -> Version:
    # A rate of 0 does all the work of a step, and keeps every step's work the same.
    trained = [each for each in model.parameters() if each.requires_grad]
    optimizer = torch.optim.Adam(trained, lr=0, fused=True)

    def step() -> Any:
        optimizer.zero_grad()
        loss = model.loss(*batch)
        loss.backward()
        optimizer.step()
        return loss

    def results() -> list[Tensor]:
        loss = step().detach()
        return [loss, torch.cat([each.grad.flatten() for each in trained])]

    return Version(Runner(step, results), lambda: saved_bytes(lambda: model.loss(*batch)))


def _patched(
    size: str,
    model: nn.Module,
    *batch: Tensor,
    save_memory: bool = False,
    define: bool = False,
    backend: str = "",
) -> Job:
    ours = copy.deepcopy(model)
    nonlin.torch.patch(ours, save_memory=save_memory, define=define)
    for whole in (ours, model) if backend else ():
        # Layer by layer where there are such, as that compiles one graph for all of them.
        layers = [each for each in whole.modules() if "DecoderLayer" in type(each).__name__]
        for each in layers:
            each.compile(backend=backend)
        if not layers:
            vars(whole)["loss"] = torch.compile(whole.loss, backend=backend)  # type: ignore[arg-type]
    way = "patch" + ", save_memory" * save_memory + ", define" * define
    return Job(size, way, _training(ours, batch), {"": _training(model, batch)})


def _rewritten(
    size: str,
    build: Callable[[sparse.Shrink], nn.Module],
    ours: sparse.Shrink,
    others: Mapping[str, sparse.Shrink],
    batch: Tensor,
) -> Job:
    def version(shrink: sparse.Shrink) -> Version:
        torch.manual_seed(1)
        return _training(build(shrink), [batch])

    return Job(size, "functional", version(ours), {k: version(f) for k, f in others.items()})


def _physics(
    activation: type[nn.Module], points: int, tiny: bool, save_memory: bool = False
) -> Job:
    model, batch = physics.PoissonNet(activation), torch.rand(8 if tiny else points, 2)
    return _patched(f"{len(batch)} points, 4×64", model, batch, save_memory=save_memory)


def _backend(compiled: bool, tiny: bool) -> str:
    return ("aot_eager" if tiny else "inductor") if compiled else ""


def _shape(batch: Tensor) -> str:
    return "×".join(map(str, batch.shape))


def _classifier(
    build: Callable[..., nn.Module], activation: type[nn.Module], compiled: bool, tiny: bool
) -> Job:
    images = torch.randn((4, 3, 8, 8) if tiny else (32, 3, 32, 32))
    labels = torch.randint(10, (len(images),))
    model = build(activation=activation)
    return _patched(_shape(images), model, images, labels, backend=_backend(compiled, tiny))


def _super_resolution(tiny: bool) -> Job:
    images = torch.rand((2, 1, 8, 8) if tiny else (16, 1, 64, 64))
    return _patched(_shape(images), vision.SuperResolution(), images)


def _lista(tiny: bool) -> Job:
    dictionary, codes = (
        sparse.random_dictionary(256, 64),
        sparse.sparse_codes(4 if tiny else 512, 256),
    )
    build = functools.partial(sparse.Lista, dictionary)
    ours = nonlin.torch.functional.soft_threshold
    return _rewritten(f"{len(codes)}×64→256, 16 layers", build, ours, plain.SOFT_THRESHOLDS, codes)


def _autoencoder(tiny: bool) -> Job:
    signals = torch.randn(4 if tiny else 1024, 128)
    build = functools.partial(sparse.SparseAutoencoder, 128, 2048)
    ours = functools.partial(nonlin.torch.functional.jumprelu, bandwidth=sparse.BANDWIDTH)
    return _rewritten(f"{_shape(signals)}→2048", build, ours, plain.JUMPS, signals)


def _dac(tiny: bool) -> Job:
    model = periodic.AudioDecoder(tiny)
    return _patched(f"{model.audio.numel()} samples", model, model.latents, model.audio)


def _siren(tiny: bool) -> Job:
    pixels = 8 if tiny else 128 * 128
    places, colours = 2 * torch.rand(pixels, 2) - 1, torch.rand(pixels, 3)
    return _patched(f"{pixels} pixels, 5×256", periodic.Siren(), places, colours, define=True)


def _block(build: Callable[[int], nn.Module], save_memory: bool, tiny: bool) -> Job:
    x = torch.randn((2, 8, 64) if tiny else (2, 256, 768))
    return _patched(_shape(x), build(x.shape[2]), x, save_memory=save_memory)


def _language_model(name: str, tiny: bool) -> Job:
    shape = "tiny" if tiny else torch.get_default_device().type
    model = language.LanguageModel(shape, "experts" in name, "lora" in name, "checkpoint" in name)
    size = f"{_shape(model.tokens)} tokens"
    return _patched(
        size,
        model,
        model.tokens,
        save_memory="save-memory" in name,
        backend=_backend("compiled" in name, tiny),
    )


def _policy(activation: type[nn.Module], _: bool) -> Job:
    batch = torch.randn(64, 8), torch.randint(4, (64,)), torch.randn(64)
    return _patched("64 states, 2×64", small.Policy(activation), *batch)


def _decoding(tiny: bool) -> Job:
    shape = "tiny" if tiny else torch.get_default_device().type
    stock = language.LanguageModel(shape, experts=False, lora=False, checkpointed=False)
    classes = stock.model.config.vocab_size // 5  # Or the head would hide the few layers.
    stock.model.resize_token_embeddings(classes)
    # The two share their weights: where those lie in memory matters more than the activations do.
    ours = copy.deepcopy(stock.model, {id(each): each for each in stock.parameters()})
    tokens = stock.tokens[:1, :64] % classes
    nonlin.torch.patch(ours)

    def version(model: nn.Module) -> Version:
        decode = small.Decoder(model, tokens)
        return Version(Runner(decode, lambda: [decode()]))

    return Job(f"token {tokens.numel()}", "patch", version(ours), {"": version(stock.model)})


def _small_call(way: str, op: str, autograd: str = "") -> Job:
    x, grad = torch.randn(64, requires_grad=bool(autograd)), torch.randn(64)

    def version(module: object, enter: Callable[[], object]) -> Version:
        function = getattr(module, op)

        def differentiate() -> Tensor:
            return torch.autograd.grad(function(x), x, grad)[0]

        call = differentiate if autograd else functools.partial(function, x)
        # `measure` puts the switches back once, at the end.
        return Version(Runner(call, lambda: [call()], lambda: contextlib.nullcontext(enter())))

    def stock() -> None:
        nonlin.torch.disable()
        # oneDNN would add microseconds to each of PyTorch's small calls of GELU.
        torch.backends.mkldnn.enabled = False  # type: ignore[assignment]

    if way == "enable":
        ours = version(nn.functional, nonlin.torch.enable)
    else:
        ours = version(nonlin.torch.functional, stock)
    return Job("64", way, ours, {"": version(nn.functional, stock)})


_BUILDERS: dict[str, Callable[[bool], Job]] = {
    "physics-silu": functools.partial(_physics, nn.SiLU, 4096),
    "physics-gelu": functools.partial(_physics, nn.GELU, 4096),
    "physics-gelu-save-memory": functools.partial(_physics, nn.GELU, 4096, save_memory=True),
    "physics-silu-256": functools.partial(_physics, nn.SiLU, 256),
    "physics-gelu-256": functools.partial(_physics, nn.GELU, 256),
    "mish-cnn": functools.partial(_classifier, vision.MishClassifier, nn.Mish, False),
    **{
        f"{activation.__name__.lower()}-{name}-compiled": functools.partial(
            _classifier, build, activation, True
        )
        for name, build in (
            ("cnn", vision.MishClassifier),
            ("depthwise", vision.DepthwiseClassifier),
        )
        for activation in (nn.Mish, nn.SiLU)
    },
    "super-resolution": _super_resolution,
    "lista": _lista,
    "autoencoder": _autoencoder,
    "dac": _dac,
    "siren": _siren,
    "gpt2": functools.partial(_block, transformer.gpt2_block, False),
    "gpt2-built-in-gelu": functools.partial(
        _block, functools.partial(transformer.gpt2_block, built_in_gelu=True), True
    ),
    "llama": functools.partial(_block, transformer.llama_block, True),
    "policy-tanh": functools.partial(_policy, nn.Tanh),
    "policy-silu": functools.partial(_policy, nn.SiLU),
    "lm-decoding": _decoding,
}


def build(name: str, tiny: bool, device: str = "cpu") -> Job:
    """The job of a row in `TARGETS`."""
    torch.manual_seed(0)
    with torch.device(device):
        if name in _BUILDERS:
            return _BUILDERS[name](tiny)
        if name.startswith("lm"):
            return _language_model(name, tiny)
        return _small_call(*name.split("-"))
