"""Colour augmentation. It draws from torch's generator, so that it runs inside a CUDA graph."""

import torch
from torch import Tensor
from torch.nn import functional as F

GREY_SHARE = 0.04
INVERTED_SHARE = 0.35  # of a monochrome data set's images: thermal cameras show white-hot or black-hot


def convert_to_input(bgr: Tensor) -> Tensor:
    """BGR bytes as [images, height, width, 3], to the network's RGB input, channels last."""
    return (bgr.flip(3) / 255).permute(0, 3, 1, 2)


def augment_colours(images: Tensor, strength: Tensor, is_monochrome: bool) -> Tensor:
    """Vary sharpness, saturation, gamma, contrast, exposure, white balance and noise.

    Hue stays, since it may tell classes apart.
    """

    def draw_normal(deviation: float, channel_count: int = 1) -> Tensor:
        return (
            torch.randn(len(images), channel_count, 1, 1, device=images.device).clamp(-2.2, 2.2) * deviation * strength
        )

    def draw_bernoulli(probability: float) -> Tensor:
        return torch.rand(len(images), 1, 1, 1, device=images.device) < probability

    # A CPU vectorises over a plane, but not over three interleaved channels.
    images = (images[:, 1:2] if is_monochrome else images).contiguous()
    rgb = images.lerp(_blur_images(images), draw_normal(0.6).clamp(max=1) * draw_bernoulli(0.35))
    if is_monochrome:
        for factor in (2, 4):  # sensors with fewer pixels
            coarse = F.interpolate(F.avg_pool2d(images, factor), scale_factor=factor, mode="bilinear")
            rgb = torch.where(draw_bernoulli(0.08), coarse, rgb)
    else:
        grey = 0.299 * rgb[:, :1] + 0.587 * rgb[:, 1:2] + 0.114 * rgb[:, 2:]
        rgb = grey.lerp(rgb, draw_normal(0.28).exp() * ~draw_bernoulli(GREY_SHARE))
    rgb = (rgb.clamp(1e-4, 1).log() * draw_normal(0.3 if is_monochrome else 0.15).exp()).exp()
    rgb = (rgb - 0.35) * draw_normal(0.16).exp() + 0.35  # about an image's usual brightness
    rgb = rgb * (draw_normal(0.18) + draw_normal(0.045, rgb.shape[1])).exp()
    rgb = (rgb + torch.randn_like(rgb[:, :1]) * draw_normal(0.02) * draw_bernoulli(0.2)).clamp(0, 1)
    if is_monochrome:
        rgb = torch.where(draw_bernoulli(INVERTED_SHARE), 1 - rgb, rgb)
    return rgb.expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last)


def _blur_images(images: Tensor) -> Tensor:
    """A 3x3 box filter. On a CPU, sums of slices are several times as fast as `avg_pool2d`."""
    padded = F.pad(images, (1, 1, 1, 1), "replicate")
    rows = padded[:, :, :-2] + padded[:, :, 1:-1] + padded[:, :, 2:]
    return (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]) / 9
