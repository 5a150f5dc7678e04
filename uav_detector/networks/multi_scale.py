"""MSAM and VMFPN, from the multi-scale paper."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from uav_detector.networks.blocks import C3k2, ConvUnit, attend, upsample

STRIPE = 7
ATTENTION_GROUPS = 2


def grouped_double_norm(x: Tensor) -> Tensor:
    """A softmax over the map, then an L1 norm within each group of channels. Logarithms keep FP16 from underflow."""
    over_map = x.flatten(2).log_softmax(2)
    return (
        over_map.reshape(x.shape[0], ATTENTION_GROUPS, int(x.shape[1]) // ATTENTION_GROUPS, -1).softmax(2).reshape_as(x)
    )


class StripeAttention(nn.Module):
    def __init__(self, channels: int, kernel: tuple[int, int]) -> None:
        super().__init__()
        padding = (kernel[0] // 2, kernel[1] // 2)
        self.keys = nn.Conv2d(channels, channels // 2, kernel, padding=padding, bias=False)
        self.values = nn.Conv2d(channels // 2, channels, kernel, padding=padding, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.values(grouped_double_norm(self.keys(x)))


class MultiScaleAttention(nn.Module):
    """MSAM: a transformer block made of convolutions, in place of a bottleneck."""

    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__()
        self.across = StripeAttention(channels, (1, STRIPE))
        self.down = StripeAttention(channels, (STRIPE, 1))
        self.attention_norm = nn.BatchNorm2d(channels)
        self.feed_forward = nn.Sequential(
            nn.Conv2d(channels, hidden, 3, padding=1), nn.ReLU(), nn.Conv2d(hidden, channels, 3, padding=1)
        )
        self.output_norm = nn.BatchNorm2d(channels)

    def forward(self, x: Tensor) -> Tensor:
        x = self.attention_norm(x + self.across(x) + self.down(x))
        return self.output_norm(x + self.feed_forward(x))


class DilatedMixer(nn.Module):
    """MSGDC: three grouped 3x3 convolutions side by side, dilated by 1, 2 and 3."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Conv2d(channels, channels, 3, padding=rate, dilation=rate, groups=2, bias=False) for rate in (1, 2, 3)
        )
        self.norm = nn.BatchNorm2d(channels)

    def forward(self, x: Tensor) -> Tensor:
        # In bf16 on a CPU, PyTorch gives NaN gradients for kernels that are both grouped and dilated.
        with torch.autocast("cpu", enabled=False):
            first, second, third = (branch(x.float()) for branch in self.branches)
        return F.gelu(self.norm((first + second + third).to(x.dtype)))


class AttentionMixer(nn.Module):
    """MSMHA: every cell attends to the map pooled at two scales."""

    def __init__(self, channels: int, pools: tuple[int, int]) -> None:
        super().__init__()
        self.heads, self.pools = channels // 32, pools
        self.query = ConvUnit(channels, channels // 2, linear=True)
        self.key = ConvUnit(channels, channels // 2, linear=True)
        self.value = ConvUnit(channels, channels, linear=True)
        self.project = ConvUnit(channels, channels, linear=True)

    def forward(self, x: Tensor) -> Tensor:
        # Windows overlap, so that every cell is in one whatever the map's size.
        pooled = [F.avg_pool2d(x, 2 * p - 1, p, p - 1, count_include_pad=False).flatten(2) for p in self.pools]
        tokens = torch.cat(pooled, 2)[..., None]
        return self.project(attend(self.query(x), self.key(tokens), self.value(tokens), self.heads))


class MixerStage(nn.Module):
    def __init__(self, channels: int, mixer: nn.Module) -> None:
        super().__init__()
        self.mixer = mixer
        self.mlp = nn.Sequential(
            ConvUnit(channels, 2 * channels, linear=True), nn.GELU(), ConvUnit(2 * channels, channels, linear=True)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.mixer(x)
        return x + self.mlp(x)


class MultiScalePyramid(nn.Module):
    """VMFPN. Four stages run from a patch embedding, each joined by the backbone; a top-down pass follows."""

    strides = (4, 8, 16, 32)
    channels = (64, 64, 128, 160)
    WIDTHS = (24, 48, 96, 192)
    POSITION_GRID = 16

    def __init__(self, backbone_channels: Sequence[int]) -> None:
        super().__init__()
        widths = self.WIDTHS
        self.patches = nn.Sequential(ConvUnit(3, widths[0], 4, 4, linear=True), nn.GELU())
        self.position = nn.Parameter(torch.zeros(1, widths[0], self.POSITION_GRID, self.POSITION_GRID))
        self.lateral = nn.ModuleList(ConvUnit(c, w) for c, w in zip(backbone_channels, widths, strict=True))
        self.shrink = nn.ModuleList(ConvUnit(width, 2 * width, 2, 2, linear=True) for width in widths[:-1])
        mixers = (
            DilatedMixer(widths[0]),
            DilatedMixer(widths[1]),
            AttentionMixer(widths[2], (2, 4)),
            AttentionMixer(widths[3], (1, 2)),
        )
        self.stages = nn.ModuleList(MixerStage(width, mixer) for width, mixer in zip(widths, mixers, strict=True))
        self.top = ConvUnit(widths[3], self.channels[3])
        self.top_down = nn.ModuleList(
            C3k2(widths[level] + self.channels[level + 1], self.channels[level], (16, 32, 48)[level])
            for level in range(3)
        )

    def forward(self, images: Tensor, stages: Sequence[Tensor]) -> list[Tensor]:
        x = self.patches(images)
        x = x + F.interpolate(self.position, size=x.shape[2:], mode="bilinear")
        mixed = []
        for level, stage in enumerate(self.stages):
            x = stage((self.shrink[level - 1](x) if level else x) + self.lateral[level](stages[level]))
            mixed.append(x)
        levels = [self.top(x)]
        for level in (2, 1, 0):
            levels.insert(0, self.top_down[level](torch.cat([upsample(levels[0]), mixed[level]], 1)))
        return levels
