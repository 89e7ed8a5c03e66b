"""The DAL paper's digit classifier, and a plain training loop for it."""

import numpy as np
import torch
from torch import nn


def digit_cnn(*, batch_norm: bool) -> nn.Module:
    def convolution(width_in: int, width: int) -> list[nn.Module]:
        norm = [nn.BatchNorm2d(width)] if batch_norm else []
        return [nn.Conv2d(width_in, width, 3), *norm, nn.ReLU()]

    return nn.Sequential(
        *convolution(3, 32),
        *convolution(32, 64),
        nn.MaxPool2d(2),
        nn.Dropout(0.25),
        nn.Flatten(),
        nn.Linear(64 * 14 * 14, 128),
        nn.ReLU(),
        nn.Dropout(0.5),
        nn.Linear(128, 10),
    )


def train(model: nn.Module, images: np.ndarray, labels: np.ndarray, *, epochs: int) -> nn.Module:
    inputs, targets = torch.from_numpy(images).permute(0, 3, 1, 2), torch.from_numpy(labels)
    optimizer = torch.optim.Adam(model.parameters(), 1e-3)
    for _ in range(epochs):
        for rows in torch.randperm(len(inputs)).split(128):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(inputs[rows] / 255), targets[rows]).backward()
            optimizer.step()
    return model.eval()
