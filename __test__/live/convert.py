"""Usage: convert.py REPOSITORY OUT.gguf

Downloads a small Llama-shaped model with bfloat16 weights, and writes it in llama.cpp's format, quantised to 8 bits.
llama.cpp's own converter would need PyTorch.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import gguf
from gguf.utility import SafetensorsLocal
from huggingface_hub import hf_hub_download

Type = gguf.GGMLQuantizationType
FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]


def describe_shape(writer, config):
    for add, key in [
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_rope_freq_base, "rope_theta"),
    ]:
        add(config[key])


def describe_vocabulary(writer, folder):
    markers = {token["id"] for token in json.loads((folder / "tokenizer.json").read_bytes())["added_tokens"]}
    texts = [text for text, _, _ in gguf.BpeVocab(folder).all_tokens()]
    kinds = [gguf.TokenType.CONTROL if id in markers else gguf.TokenType.NORMAL for id in range(len(texts))]
    writer.add_tokenizer_model(gguf.BpeVocab.tokenizer_model)
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def copy_weights(writer, config, folder):
    renamed = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    with SafetensorsLocal(folder / "model.safetensors") as tensors:
        for name, tensor in tensors.items():
            values = gguf.dequantize(tensor.mmap_bytes(), Type[tensor.dtype]).reshape(tensor.shape)
            if count := heads.get(name.split(".")[-2]):
                # Transformers rotates one half of a head against the other; llama.cpp rotates neighbouring rows.
                values = values.reshape(count, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
            kind = Type.Q8_0 if values.ndim == 2 else Type.F32
            writer.add_tensor(renamed.get_name(name, [".weight"]), gguf.quantize(values, kind), raw_dtype=kind)


repository, out = sys.argv[1:]
with TemporaryDirectory() as downloads:
    folder = Path(downloads)
    for file in FILES:
        hf_hub_download(repository, file, local_dir=folder)
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(out, "llama")
    describe_shape(writer, config)
    describe_vocabulary(writer, folder)
    copy_weights(writer, config, folder)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
