"""A detector with YOLOv8n's layers and sizes, for export_models.py."""

import torch
from torch import nn

BINS = 16  # Of each distance from a cell's centre to a side of its box.
CLASSES = 80


def conv(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.SiLU())


class CrossStage(nn.Module):
    """Half the channels go through bottlenecks, and every result on the way is kept."""

    def __init__(self, inputs: int, outputs: int, count: int = 1, residual: bool = False) -> None:
        super().__init__()
        half = outputs // 2
        self.residual = residual
        self.enter = conv(inputs, outputs)
        self.bottlenecks = nn.ModuleList(
            nn.Sequential(conv(half, half, 3), conv(half, half, 3)) for _ in range(count)
        )
        self.leave = conv((2 + count) * half, outputs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.enter(x)
        kept = list(x.split(x.shape[1] // 2, 1))
        for bottleneck in self.bottlenecks:
            y = bottleneck(kept[-1])
            kept.append(kept[-1] + y if self.residual else y)
        return self.leave(torch.cat(kept, 1))


class PoolingPyramid(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.enter = conv(channels, channels // 2)
        self.leave = conv(channels * 2, channels)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        kept = [self.enter(x)]
        for _ in range(3):
            kept.append(nn.functional.max_pool2d(kept[-1], 5, 1, 2))
        return self.leave(torch.cat(kept, 1))


def stage(inputs: int, outputs: int, count: int) -> nn.Module:
    return nn.Sequential(conv(inputs, outputs, 3, 2), CrossStage(outputs, outputs, count, True))


def head(inputs: int, outputs: int) -> nn.Module:
    layers = conv(inputs, outputs, 3), conv(outputs, outputs, 3), nn.Conv2d(outputs, outputs, 1)
    return nn.Sequential(*layers)


class Yolo(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.fine = nn.Sequential(conv(3, 16, 3, 2), stage(16, 32, 1), stage(32, 64, 2))
        self.middle = stage(64, 128, 2)
        self.coarse = nn.Sequential(stage(128, 256, 1), PoolingPyramid(256))
        self.enlarge = nn.Upsample(scale_factor=2)
        self.shrink = nn.ModuleList([conv(64, 64, 3, 2), conv(128, 128, 3, 2)])
        self.merge = nn.ModuleList(
            CrossStage(*sizes) for sizes in ((384, 128), (192, 64), (192, 128), (384, 256))
        )
        self.boxes = nn.ModuleList(head(width, 4 * BINS) for width in (64, 128, 256))
        self.scores = nn.ModuleList(head(width, CLASSES) for width in (64, 128, 256))
        self.expectation = nn.Conv2d(BINS, 1, 1, bias=False)
        self.expectation.weight.data = torch.arange(float(BINS)).view(1, BINS, 1, 1)
        cells = [
            (x + 0.5, y + 0.5, stride)
            for stride in (8, 16, 32)
            for y in range(size // stride)
            for x in range(size // stride)
        ]
        self.centres, self.strides = torch.tensor(cells).T.contiguous().split([2, 1])

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        fine = self.fine(image)
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        middle = self.merge[0](torch.cat([self.enlarge(coarse), middle], 1))
        fine = self.merge[1](torch.cat([self.enlarge(middle), fine], 1))
        middle = self.merge[2](torch.cat([self.shrink[0](fine), middle], 1))
        coarse = self.merge[3](torch.cat([self.shrink[1](middle), coarse], 1))
        levels = zip((fine, middle, coarse), self.boxes, self.scores, strict=True)
        cells = [torch.cat([box(x), score(x)], 1).flatten(2) for x, box, score in levels]
        boxes, scores = torch.cat(cells, 2).split([4 * BINS, CLASSES], 1)
        weights = boxes.unflatten(1, (4, BINS)).transpose(1, 2).softmax(1)
        before, after = self.expectation(weights).flatten(1, 2).split(2, 1)
        first, last = self.centres - before, self.centres + after
        boxes = torch.cat([(first + last) / 2, last - first], 1) * self.strides
        return torch.cat([boxes, scores.sigmoid()], 1)
