"""A timm encoder folder with random weights, small enough to train in a test."""

import json

import timm
from safetensors.torch import save_file

from pylorus.learn.loop.training import seeded


def write_tiny_encoder(folder):
    arguments = {"channels": [8, 8, 16, 16], "stem_width": 8}
    with seeded(0):
        model = timm.create_model("test_resnet", num_classes=0, **arguments)
    folder.mkdir()
    save_file(model.state_dict(), folder / "model.safetensors")
    config = {"architecture": "test_resnet", "num_classes": 0, "model_args": arguments}
    (folder / "config.json").write_text(json.dumps(config))
    return folder
