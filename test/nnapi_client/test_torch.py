"""PyTorch as a client of libneuralnetworks.so, held to its own results. `./dev compare` runs this.

It also prints both times. They are a report, and no part of the test.
"""

import copy
import os
import statistics
import time
import unittest
import warnings
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.ao import quantization
from torch.backends._nnapi.prepare import convert_model_to_nnapi

Network = Callable[[Tensor], Tensor]

# MobileNetV2's stages: expansion, channels, blocks and stride.
STAGES = [
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
]


class Layer(nn.Sequential):
    def __init__(
        self, inputs: int, outputs: int, size: int = 1, stride: int = 1, relu: bool = True
    ) -> None:
        groups = inputs if size > 1 and inputs == outputs else 1
        super().__init__(
            nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups),
            nn.BatchNorm2d(outputs, momentum=None),
            *([nn.ReLU()] if relu else []),
        )
        # Most values then pass the ReLU. Otherwise a deep random network is chaotic, and magnifies
        # a difference in rounding until nothing can be compared.
        nn.init.constant_(self[1].bias, 1.5 if relu else 0)


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, expansion: int, stride: int) -> None:
        super().__init__()
        wide = inputs * expansion
        self.layers = nn.Sequential(
            *([Layer(inputs, wide)] if expansion > 1 else []),
            Layer(wide, wide, 3, stride),
            Layer(wide, outputs, relu=False),
        )
        self.is_residual = inputs == outputs and stride == 1
        self.sum = nn.quantized.FloatFunctional()

    def forward(self, x: Tensor) -> Tensor:
        return self.sum.add(x, self.layers(x)) if self.is_residual else self.layers(x)


def images(count: int, height: int = 224, width: int = 224) -> Tensor:
    """Smooth, each in its own colours, so that their results differ even after pooling."""
    patches = torch.randn(count, 3, 4, 4) + torch.randn(count, 3, 1, 1)
    return nn.functional.interpolate(patches, (height, width), mode="bilinear")


def mobilenet() -> nn.Sequential:
    """With random weights, and batch norms that are fitted and then folded."""
    layers: list[nn.Module] = [Layer(3, 32, 3, 2)]
    inputs = 32
    for expansion, outputs, blocks, stride in STAGES:
        for index in range(blocks):
            layers.append(Block(inputs, outputs, expansion, 1 if index else stride))
            inputs = outputs
    head = [Layer(inputs, 1280), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1280, 1000)]
    network = nn.Sequential(*layers, *head)
    network(images(8))
    for layer in [module for module in network.eval().modules() if isinstance(module, Layer)]:
        quantization.fuse_modules(layer, [str(i) for i in range(len(layer))], inplace=True)
    return network


def quantized(network: nn.Module, engine: str = "qnnpack") -> nn.Module:
    torch.backends.quantized.engine = engine
    wrapped = quantization.QuantWrapper(copy.deepcopy(network))
    wrapped.qconfig = quantization.QConfig(
        activation=quantization.MinMaxObserver, weight=quantization.default_weight_observer
    )
    quantization.prepare(wrapped.eval(), inplace=True)
    wrapped(images(8))
    return quantization.convert(wrapped).eval()


def channels_last(x: Tensor) -> Tensor:
    x = x.contiguous(memory_format=torch.channels_last)
    x.nnapi_nhwc = True
    return x


def milliseconds(network: Network, x: Tensor) -> float:
    times: list[float] = []
    while len(times) < 5 or sum(times) < 0.5:
        start = time.perf_counter()
        network(x)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[2:])


def report(name: str, ours: Network, theirs: list[Network], x: Tensor) -> None:
    troupe = milliseconds(ours, x)
    pytorch = min(milliseconds(network, x) for network in theirs)
    print(f"{name}: Troupe {troupe:.2f} ms, PyTorch {pytorch:.2f} ms ({pytorch / troupe:.1f}x)")


class TorchClient(unittest.TestCase):
    def setUp(self) -> None:
        warnings.simplefilter("ignore")
        torch.manual_seed(1)
        torch.set_grad_enabled(False)
        torch.set_num_threads(len(os.sched_getaffinity(0)))  # As many as Troupe takes.

    def check(self, actual: Tensor, expected: Tensor, unrelated: Tensor, tolerance: float) -> None:
        """The error is a fraction of what another input changes, so a wrong answer cannot pass."""
        self.assertEqual(actual.shape, expected.shape)
        self.assertLess((actual - expected).norm(), tolerance * (unrelated - expected).norm())

    def test_float_mobilenet(self) -> None:
        network = mobilenet()
        for name, layout in [("first", Tensor.contiguous), ("last", channels_last)]:
            with self.subTest(name):
                x = layout(images(1))
                traced = torch.jit.trace(network, x)
                ours = convert_model_to_nnapi(traced, x)
                self.check(ours(x), network(x), network(images(1)), 1e-3)
                theirs = [torch.jit.freeze(traced), torch.jit.optimize_for_inference(traced)]
                report(f"float32 MobileNetV2, channels {name}", ours, theirs, x)

    def test_quantized_mobilenet(self) -> None:
        """Differences in rounding add up over 53 layers. The next test is the strict one."""
        exact = mobilenet()
        on_onednn = quantized(exact, "onednn").module  # Only to be timed.
        whole = quantized(exact)
        network = whole.module
        for name, layout in [("first", Tensor.contiguous), ("last", channels_last)]:
            with self.subTest(name):
                x, other = layout(whole.quant(images(1))), whole.quant(images(1))
                traced = torch.jit.trace(network, x)
                ours = convert_model_to_nnapi(traced, x)
                actual, expected = ours(x).dequantize(), network(x).dequantize()
                self.check(actual, expected, network(other).dequantize(), 0.3)
                theirs = [torch.jit.freeze(traced), on_onednn]
                report(f"8-bit MobileNetV2, channels {name}", ours, theirs, x)

    def test_quantized_layers_are_within_a_step(self) -> None:
        """Each layer alone, on PyTorch's own input, so that no difference is carried on."""
        whole = quantized(mobilenet())
        calls: list[tuple[nn.Module, Tensor, Tensor]] = []
        hooks = [
            layer.register_forward_hook(lambda layer, x, y: calls.append((layer, x[0], y)))
            for layer in whole.modules()
            if isinstance(layer, nn.quantized.Conv2d | nn.quantized.Linear)
        ]
        whole(images(1))
        for hook in hooks:
            hook.remove()
        self.assertEqual(len(calls), 53)
        for layer, x, expected in calls:
            x = channels_last(x) if x.dim() == 4 else x
            actual = convert_model_to_nnapi(torch.jit.trace(layer, x), x)(x)
            steps = actual.int_repr().int() - expected.int_repr().int()
            self.assertLessEqual(steps.abs().max(), 1, layer)

    def test_flexible_sizes(self) -> None:
        """A size of 0 stays open until the converted model first runs."""
        network = nn.Sequential(
            nn.Conv2d(3, 8, 3, 2, 1),
            nn.PReLU(),
            nn.AvgPool2d(2),
            nn.Upsample(scale_factor=2),
            nn.Conv2d(8, 4, 1),
            nn.Softmax(1),
        ).eval()
        traced = torch.jit.trace(network, images(1, 8, 8))
        for size in [(16, 16), (37, 22)]:
            with self.subTest(size):
                ours = convert_model_to_nnapi(traced, torch.zeros(1, 3, 0, 0))
                x = images(1, *size)
                self.check(ours(x), network(x), network(images(1, *size)), 1e-3)
