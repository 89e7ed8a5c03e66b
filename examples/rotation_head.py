"""Deng's multi-task network: `rotation` uses the head that the model was trained with.

The model returns its class scores first, and four rotation scores beside them.
"""

import mlflow
import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy

import mlflow_autoeval as autoeval
from mlflow_autoeval.demo import blurred, digit_splits


class MultiTaskNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        convolution = nn.Sequential(nn.Conv2d(1, 16, 3), nn.ReLU(), nn.MaxPool2d(2))
        self.body = nn.Sequential(convolution, nn.Flatten(), nn.Linear(784, 64), nn.ReLU())
        self.classes, self.turns = nn.Linear(64, 10), nn.Linear(64, 4)

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        features = self.body(images)
        return self.classes(features), self.turns(features)


training, reference, (new_images, new_labels) = digit_splits()
inputs, labels = torch.tensor(training[0][:, None]) / 255, torch.tensor(training[1])
torch.manual_seed(0)
model = MultiTaskNet()
optimizer = torch.optim.Adam(model.parameters(), 3e-3)
for _ in range(25):
    for rows in torch.randperm(len(inputs)).split(50):
        turns = torch.randint(4, rows.shape)
        turned = torch.stack(
            [image.rot90(int(k), (1, 2)) for image, k in zip(inputs[rows], turns, strict=True)]
        )
        loss = cross_entropy(model(inputs[rows])[0], labels[rows]) + cross_entropy(
            model(turned)[1], turns
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

# MLflow's pyfunc wrapper takes one output only, so the module itself is passed.
model.eval()
autoeval.log_reference(model, *reference)
for radius in (0, 2):
    found = mlflow.evaluate(
        model, blurred(new_images, radius), targets=new_labels, evaluators=["rotation"]
    ).metrics
    print(f"blur {radius}:", {key: np.round(value, 3).item() for key, value in found.items()})
