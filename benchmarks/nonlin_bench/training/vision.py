"""Convolutional nets whose activations are a large share of the work."""

from torch import Tensor, nn
from torch.nn import functional as F


class MishClassifier(nn.Sequential):
    """Three stages of two 3×3 convolutions, as wide as those of CIFAR's ResNets."""

    def __init__(
        self, channels: int = 3, classes: int = 10, activation: type[nn.Module] = nn.Mish
    ) -> None:
        super().__init__()
        for width, stride in ((16, 1), (16, 1), (32, 2), (32, 1), (64, 2), (64, 1)):
            convolution = nn.Conv2d(channels, width, 3, stride, padding=1, bias=False)
            self.extend([convolution, nn.BatchNorm2d(width), activation()])
            channels = width
        self.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes)])

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(self(images), labels)


class DepthwiseClassifier(nn.Module):
    """MobileNetV2's residual blocks: widen, a depthwise convolution, and narrow again."""

    def __init__(self, activation: type[nn.Module], thin: int = 16, wide: int = 64) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, thin, 3, stride=2, padding=1)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                *_normalized(thin, wide),
                activation(),
                *_normalized(wide, wide, 3, groups=wide),
                activation(),
                *_normalized(wide, thin),
            )
            for _ in range(2)
        )
        self.head = nn.Linear(thin, 10)

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        x = self.stem(images)
        for block in self.blocks:
            x = x + block(x)
        return F.cross_entropy(self.head(x.mean((2, 3))), labels)


def _normalized(inputs: int, outputs: int, size: int = 1, groups: int = 1) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, size, padding=size // 2, groups=groups, bias=False)
    return [convolution, nn.BatchNorm2d(outputs)]


class SuperResolution(nn.Module):
    """Doubles a grey image: FSRCNN's thin PReLU layers correct a bicubic enlargement."""

    def __init__(self, wide: int = 56, thin: int = 12) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        channels = 1
        for width, size in ((wide, 5), (thin, 1), *[(thin, 3)] * 4, (wide, 1)):
            self.layers.extend(
                [nn.Conv2d(channels, width, size, padding=size // 2), nn.PReLU(width)]
            )
            channels = width
        self.layers.extend([nn.Conv2d(channels, 4, 3, padding=1), nn.PixelShuffle(2)])

    @staticmethod
    def bicubic(small: Tensor) -> Tensor:
        large: Tensor = F.interpolate(small, scale_factor=2, mode="bicubic")
        return large

    def forward(self, small: Tensor) -> Tensor:
        detail: Tensor = self.layers(small - 0.5)
        return self.bicubic(small) + detail

    def loss(self, images: Tensor) -> Tensor:
        return F.mse_loss(self(F.avg_pool2d(images, 2)), images)
