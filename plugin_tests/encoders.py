"""Small encoders in the form of pretrained ones, made on the spot so that no test downloads any."""

import numpy as np
import torch
import transformers

from plugin_tests import support


def image_encoder(folder, images, labels):
    """A ResNet that has seen digits on both black and white, as a pretrained one has seen much."""
    torch.manual_seed(0)
    config = transformers.ResNetConfig(
        embedding_size=24, hidden_sizes=[64], depths=[1], layer_type="basic", num_labels=10
    )
    config.image_size = 16
    model = transformers.ResNetForImageClassification(config).train()
    pixels = torch.from_numpy(support.as_input(np.concatenate([images, 255 - images])))
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    inputs, targets = (pixels - mean) / std, torch.from_numpy(np.tile(labels, 2))
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    for _ in range(12):
        for rows in torch.randperm(len(inputs)).split(64):
            optimizer.zero_grad()
            model(inputs[rows], labels=targets[rows]).loss.backward()
            optimizer.step()
    model.resnet.eval().save_pretrained(folder)
    return folder


def text_encoder(folder, words):
    """Untrained: the mean of random word vectors still tells which words a text has."""
    torch.manual_seed(0)
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    config = transformers.BertConfig(
        vocab_size=len(vocabulary),
        hidden_size=64,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=16,
        max_position_embeddings=32,
    )
    transformers.BertModel(config).save_pretrained(folder)
    numbered = {word: number for number, word in enumerate(vocabulary)}
    transformers.BertTokenizer(vocab=numbered).save_pretrained(folder)
    return folder
