"""Exports a wide set of networks from PyTorch to ONNX, for `./dev bench wide`.

Each model gets a folder with model.onnx and input_K.npy. One that is already there is kept.
"""

import argparse
import shutil
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import torchvision
import transformers
from torch import nn

# A torch.nn.Module, and inputs for it.
Example = tuple[Any, list[Any]]


class Wrapper(nn.Module):  # type: ignore[misc]
    """A network that is called through `call(network, *inputs)`."""

    def __init__(self, network: Any, call: Callable[..., Any]) -> None:
        super().__init__()
        self.network = network
        self.call = call

    def forward(self, *inputs: Any) -> Any:
        return self.call(self.network, *inputs)


def with_random_weights(network: Any, *shape: int) -> Example:
    """Gives the network activations of an ordinary size, which neither vanish nor overflow.

    Libraries start some scales and all biases at zero, which an exporter or a runtime could drop.
    """
    for name, parameter in network.named_parameters():
        if parameter.ndim == 1:
            parameter.uniform_(*((-0.1, 0.1) if name.endswith("bias") else (0.3, 0.7)))
    norms = [module for module in network.modules() if isinstance(module, nn.BatchNorm2d)]
    network.eval()
    for norm in norms:
        norm.momentum = 1.0
        norm.train()
    if norms:
        network(torch.randn(2, shape[1], 96, 96))
    for norm in norms:
        # A channel that happened to be constant would otherwise amplify rounding errors.
        norm.running_var += 0.1 * norm.running_var.mean()
    return network, [torch.randn(shape)]


def from_timm(name: str, *shape: int) -> Example:
    return with_random_weights(timm.create_model(name, exportable=True), *shape)


def from_torchvision(name: str, *shape: int) -> Example:
    return with_random_weights(torchvision.models.get_model(name), *shape)


def segmenter(name: str, *shape: int) -> Example:
    network = torchvision.models.get_model(name, weights_backbone=None)
    return with_random_weights(Wrapper(network, lambda net, image: net(image)["out"]), *shape)


def conv_bn(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> list[Any]:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return [conv, nn.BatchNorm2d(outputs)]


def unet(*shape: int) -> Example:
    def block(inputs: int, outputs: int) -> Any:
        first, second = conv_bn(inputs, outputs, 3), conv_bn(outputs, outputs, 3)
        return nn.Sequential(*first, nn.ReLU(), *second, nn.ReLU())

    def call(parts: Any, x: Any) -> Any:
        skips = [parts["down"][0](x)]
        for down in parts["down"][1:]:
            skips.append(down(nn.functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for grow, up in zip(parts["grow"], parts["up"], strict=True):
            x = up(torch.cat([skips.pop(), grow(x)], 1))
        return parts["head"](x).sigmoid()

    widths = [16, 32, 64, 128]
    parts = {
        "down": nn.ModuleList(map(block, [shape[1], *widths], [*widths, 256])),
        "grow": nn.ModuleList(nn.ConvTranspose2d(2 * n, n, 2, 2) for n in reversed(widths)),
        "up": nn.ModuleList(block(2 * n, n) for n in reversed(widths)),
        "head": nn.Conv2d(widths[0], 2, 1),
    }
    return with_random_weights(Wrapper(nn.ModuleDict(parts), call), *shape)


def shuffle_detector(*shape: int) -> Example:
    """A small detector whose blocks split their channels by Reshape, Transpose and Gather."""

    def separable(channels: int, size: int, stride: int) -> list[Any]:
        depthwise = conv_bn(channels, channels, size, stride, groups=channels)
        return [*depthwise, *conv_bn(channels, channels, 1), nn.ReLU()]

    def branch(channels: int, stride: int) -> Any:
        expand = conv_bn(channels, channels, 1)
        return nn.Sequential(*expand, nn.ReLU(), *separable(channels, 3, stride))

    def halve(branches: Any, x: Any) -> Any:
        return torch.cat([part(x) for part in branches], 1)

    def shuffle(main: Any, x: Any) -> Any:
        batch, channels, height, width = x.shape
        x = x.reshape(batch * channels // 2, 2, height * width).permute(1, 0, 2)
        x = x.reshape(2, -1, channels // 2, height, width)
        return torch.cat([x[0], main(x[1])], 1)

    def stage(channels: int, blocks: int) -> Any:
        both = nn.ModuleList([nn.Sequential(*separable(channels, 3, 2)), branch(channels, 2)])
        rest = [Wrapper(branch(channels, 1), shuffle) for _ in range(blocks - 1)]
        return nn.Sequential(Wrapper(both, halve), *rest)

    def call(parts: Any, x: Any) -> Any:
        fine = parts["fine"](x)
        middle = parts["middle"](fine)
        coarse = nn.functional.interpolate(parts["coarse"](middle), scale_factor=2)
        x = parts["neck"](torch.cat([nn.functional.avg_pool2d(fine, 3, 2, 1), middle, coarse], 1))
        found = [parts["objects"](x).sigmoid(), parts["boxes"](x), parts["classes"](x).softmax(1)]
        return torch.cat(found, 1)

    stem = [*conv_bn(3, 24, 3, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    parts = {
        "fine": nn.Sequential(*stem, stage(24, 4)),
        "middle": stage(48, 8),
        "coarse": stage(96, 4),
        "neck": nn.Sequential(*conv_bn(336, 96, 1), nn.ReLU(), *separable(96, 5, 1)),
    }
    for name, outputs in [("objects", 1), ("boxes", 4), ("classes", 80)]:
        parts[name] = nn.Sequential(*conv_bn(96, 96, 5, groups=96), *conv_bn(96, outputs, 1))
    return with_random_weights(Wrapper(nn.ModuleDict(parts), call), *shape)


def pretrained(name: str) -> Example:
    return timm.create_model(name, pretrained=True), [torch.randn(1, 3, 224, 224)]


def from_hub(name: str) -> Any:
    return transformers.AutoModel.from_pretrained(name, attn_implementation="eager")


def hidden_state(network: Any, *inputs: Any) -> Example:
    return Wrapper(network, lambda net, *given: net(*given).last_hidden_state), list(inputs)


def distilbert() -> Example:
    name = "distilbert/distilbert-base-uncased"
    text = "The ferry left an hour late, so we watched the gulls and argued about dinner. " * 10
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokens = tokenizer(text, truncation=True, max_length=128, return_tensors="pt")
    return hidden_state(from_hub(name), tokens["input_ids"], tokens["attention_mask"])


def vit() -> Example:
    network = transformers.AutoModelForImageClassification.from_pretrained(
        "google/vit-base-patch16-224", attn_implementation="eager"
    )
    return Wrapper(network, lambda net, image: net(image).logits), [torch.randn(1, 3, 224, 224) / 2]


def whisper_encoder() -> Example:
    return hidden_state(from_hub("openai/whisper-tiny").encoder, torch.randn(1, 80, 3000) / 2)


def transformer(family: str, *shape: int, head: str = "Model", **settings: Any) -> Example:
    """One of the library's families, with random weights. Most are cut to a few layers."""
    config = getattr(transformers, f"{family}Config")(**settings)
    network = getattr(transformers, family + head)(config)
    for name, parameter in network.named_parameters():
        if parameter.ndim == 1:
            parameter.uniform_(*((-0.1, 0.1) if name.endswith("bias") else (0.8, 1.2)))
        elif not parameter.any():
            parameter.normal_(0, 0.02)
    inputs = [torch.randn(shape)]
    if network.main_input_name == "input_ids":
        inputs = [torch.randint(5, 900, shape), torch.ones(shape, dtype=torch.long)]
    return Wrapper(network, lambda net, *given: net(*given)[0]), inputs


def sized(width: int, heads: int, layers: int) -> dict[str, Any]:
    return {
        "hidden_size": width,
        "intermediate_size": 4 * width,
        "num_attention_heads": heads,
        "num_hidden_layers": layers,
    }


MODELS: dict[str, Callable[[], Example]] = {
    "distilbert_128": distilbert,
    "vit_base": vit,
    "whisper_tiny_encoder": whisper_encoder,
    "albert_batch4": lambda: transformer("Albert", 4, 64, **sized(312, 12, 4)),
    "beit": lambda: transformer(
        "Beit", 1, 3, 224, 224, use_relative_position_bias=True, **sized(384, 6, 3)
    ),
    "clip_text": lambda: transformer("CLIPText", 2, 77, vocab_size=1000, **sized(512, 8, 3)),
    "dinov2": lambda: transformer("Dinov2", 1, 3, 224, 224, patch_size=14, **sized(384, 6, 3)),
    "levit": lambda: transformer("Levit", 1, 3, 224, 224),
    "mobilebert": lambda: transformer("MobileBert", 1, 128, num_hidden_layers=6),
    "modernbert": lambda: transformer(
        "ModernBert", 1, 384, reference_compile=False, **sized(384, 6, 3)
    ),
    "segformer": lambda: transformer("Segformer", 1, 3, 256, 256, head="ForSemanticSegmentation"),
    "swin": lambda: transformer("Swin", 1, 3, 224, 224, depths=[2, 2, 2, 2]),
    "t5_encoder": lambda: transformer("T5", 1, 200, head="EncoderModel", num_layers=3),
    "wav2vec2": lambda: transformer("Wav2Vec2", 1, 32000, num_hidden_layers=2),
    "wav2vec2_conformer": lambda: transformer(
        "Wav2Vec2Conformer", 1, 64000, conv_dim=(128,) * 7, **sized(256, 4, 3)
    ),
    "resnet18_a1": lambda: pretrained("resnet18.a1_in1k"),
    "resnet50_a1": lambda: pretrained("resnet50.a1_in1k"),
    "convnext_atto": lambda: from_timm("convnext_atto", 1, 3, 224, 224),
    "convnext_tiny": lambda: from_torchvision("convnext_tiny", 1, 3, 160, 160),
    "deeplab_mobilenet": lambda: segmenter("deeplabv3_mobilenet_v3_large", 1, 3, 257, 321),
    "densenet121": lambda: from_torchvision("densenet121", 1, 3, 192, 192),
    "efficientnet_b0": lambda: from_timm("efficientnet_b0", 1, 3, 224, 224),
    "efficientnet_v2_b0": lambda: from_timm("tf_efficientnetv2_b0", 1, 3, 192, 192),
    "ghostnet": lambda: from_timm("ghostnet_100", 1, 3, 224, 224),
    "mixnet_s": lambda: from_timm("mixnet_s", 1, 3, 224, 224),
    "mnasnet_batch8": lambda: from_torchvision("mnasnet0_5", 8, 3, 96, 96),
    "mobilenet_v2": lambda: from_torchvision("mobilenet_v2", 1, 3, 224, 224),
    "mobilenet_v3_large": lambda: from_timm("mobilenetv3_large_100", 1, 3, 180, 320),
    "mobilenet_v3_small_batch3": lambda: from_torchvision("mobilenet_v3_small", 3, 3, 160, 160),
    "mobilevit_xxs": lambda: from_timm("mobilevit_xxs", 1, 3, 256, 256),
    "regnet_y_400mf": lambda: from_torchvision("regnet_y_400mf", 1, 3, 224, 224),
    "res2net50": lambda: from_timm("res2net50_26w_4s", 1, 3, 128, 128),
    "resnet34_batch4": lambda: from_torchvision("resnet34", 4, 3, 112, 112),
    "resnext50": lambda: from_torchvision("resnext50_32x4d", 1, 3, 176, 176),
    "shuffle_detector": lambda: shuffle_detector(1, 3, 352, 352),
    "shufflenet_v2": lambda: from_torchvision("shufflenet_v2_x1_0", 1, 3, 224, 224),
    "unet": lambda: unet(1, 1, 208, 272),
}


def export(example: Example, folder: Path) -> None:
    network, inputs = example
    # The folder gets its name last, so that an interrupted export is not taken for a whole one.
    partial = folder.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    path = str(partial / "model.onnx")
    torch.onnx.export(network.eval(), tuple(inputs), path, opset_version=17, dynamo=False)
    for i, tensor in enumerate(inputs):
        np.save(partial / f"input_{i}.npy", tensor.numpy())
    partial.rename(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    warnings.simplefilter("ignore")  # The tracer warns of each shape that it takes as fixed.
    torch.set_grad_enabled(False)
    for name, make in MODELS.items():
        if not (folder / name).exists():
            print(f"Exporting {name}", file=sys.stderr)
            torch.manual_seed(1)
            export(make(), folder / name)


if __name__ == "__main__":
    main()
