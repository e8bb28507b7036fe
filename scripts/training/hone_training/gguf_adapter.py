"""Writes a LoRA adapter in the format that llama.cpp's `--lora` reads."""

from pathlib import Path
from typing import Any

import gguf
import torch

from .recipes import LORA_ALPHA

ARCHITECTURES = {
    "llama": gguf.MODEL_ARCH.LLAMA,
    "mistral": gguf.MODEL_ARCH.LLAMA,
    "smollm3": gguf.MODEL_ARCH.SMOLLM3,
    "qwen2": gguf.MODEL_ARCH.QWEN2,
    "qwen3": gguf.MODEL_ARCH.QWEN3,
}
# For these, llama.cpp rotates neighbouring pairs of a head's numbers, where transformers rotates its two halves.
INTERLEAVED = (gguf.MODEL_ARCH.LLAMA, gguf.MODEL_ARCH.SMOLLM3)


def write_gguf_adapter(path: Path, config: Any, weights: dict[str, torch.Tensor]) -> None:
    """Writes nothing for an architecture that is not listed."""
    architecture = ARCHITECTURES.get(config.model_type)
    if architecture is None:
        return
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    heads = {"q_proj": config.num_attention_heads, "k_proj": config.num_key_value_heads}
    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[architecture])
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, LORA_ALPHA)
    for name, weight in weights.items():
        layer, matrix, _ = name.removeprefix("base_model.model.").rsplit(".", 2)
        head_count = heads.get(layer.rpartition(".")[2])
        if matrix == "lora_B" and head_count and architecture in INTERLEAVED:
            weight = weight.reshape(head_count, 2, -1, weight.shape[1]).transpose(1, 2).reshape(weight.shape)
        writer.add_tensor(f"{names.get_name(layer)}.weight.{matrix.lower()}", weight.detach().float().cpu().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
