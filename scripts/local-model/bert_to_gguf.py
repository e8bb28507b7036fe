"""Convert a BERT embedder or cross-encoder to GGUF with numpy alone; llama.cpp's own converter needs torch."""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
import numpy as np

SPECIAL = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")


def describe_model(writer: gguf.GGUFWriter, config: dict[str, Any], ranks: bool) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.RANK if ranks else gguf.PoolingType.MEAN)
    writer.add_token_type_count(config["type_vocab_size"])


def describe_tokenizer(writer: gguf.GGUFWriter, vocabulary: list[str], ranks: bool) -> None:
    # llama.cpp marks the start of a word, where WordPiece marks its continuation.
    writer.add_tokenizer_model("bert")
    writer.add_token_list([t if t in SPECIAL else t[2:] if t.startswith("##") else f"\u2581{t}" for t in vocabulary])
    writer.add_token_types([gguf.TokenType.CONTROL if t in SPECIAL else gguf.TokenType.NORMAL for t in vocabulary])
    writer.add_pad_token_id(vocabulary.index("[PAD]"))
    writer.add_unk_token_id(vocabulary.index("[UNK]"))
    writer.add_bos_token_id(vocabulary.index("[CLS]"))
    writer.add_sep_token_id(vocabulary.index("[SEP]"))
    writer.add_eos_token_id(vocabulary.index("[SEP]"))
    if ranks:
        writer.add_add_bos_token(True)
        writer.add_add_eos_token(True)
        writer.add_add_sep_token(False)


def add_tensors(writer: gguf.GGUFWriter, path: Path, layers: int, ranks: bool) -> None:
    raw = path.read_bytes()
    start = 8 + int.from_bytes(raw[:8], "little")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, layers)
    for name, tensor in json.loads(raw[8:start]).items():
        if tensor.get("dtype") != "F32" or ("pooler" in name and not ranks):
            continue
        head = name.replace("classifier", "classifier.out_proj").replace("pooler.dense", "classifier.dense")
        known = names.get_name(head.removeprefix("bert."), try_suffixes=(".weight", ".bias"))
        if known is None:
            sys.exit(f"GGUF has no name for the tensor {name}")
        begin, end = tensor["data_offsets"]
        writer.add_tensor(known, np.frombuffer(raw[start + begin : start + end], np.float32).reshape(tensor["shape"]))


def convert(source: Path, target: Path) -> None:
    config = json.loads((source / "config.json").read_text())
    vocabulary = (source / "vocab.txt").read_text(encoding="utf-8").split("\n")[: config["vocab_size"]]
    writer, ranks = gguf.GGUFWriter(target, "bert"), "id2label" in config
    describe_model(writer, config, ranks)
    describe_tokenizer(writer, vocabulary, ranks)
    add_tensors(writer, source / "model.safetensors", config["num_hidden_layers"], ranks)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(Path(sys.argv[1]), Path(sys.argv[2]))
