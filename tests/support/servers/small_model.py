"""A real model server: SmolLM2-135M-Instruct under llama.cpp, on loopback.

`llama-server` must be on PATH; .ci/run shows how to install it. The weights come from Hugging Face
and are converted once. The model is too small to judge well, so it tests the protocol only.
"""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx2
import numpy as np

from support.collector import eventually, free_port

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


@contextmanager
def llama_server(folder):
    """Gives the base URL of a server whose model is called `smol`."""
    port, log = free_port(), folder / "llama.log"
    command = ["llama-server", "--model", _model_file(), "--alias", "smol", "--no-webui"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--temp", "0"]
    command += ["--threads", "1", "--ctx-size", "4096", "--parallel", "1"]
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output)

    def is_ready():
        assert process.poll() is None, log.read_text()
        try:
            return httpx2.get(f"http://127.0.0.1:{port}/health").is_success
        except httpx2.TransportError:
            return False

    try:
        eventually(is_ready, timeout=120)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


def _model_file():
    from huggingface_hub import cached_assets_path, hf_hub_download

    path = cached_assets_path("goldspan", "tests") / "smollm2-135m-q8_0.gguf"
    if not path.exists():
        partial = path.with_suffix(".partial")
        _convert(lambda name: Path(hf_hub_download(REPOSITORY, name)), partial)
        partial.rename(path)
    return path


def _convert(fetch, path):
    import gguf

    def read(name):
        return json.loads(fetch(f"{name}.json").read_bytes())

    shape, writer = read("config"), gguf.GGUFWriter(path, "llama")
    for add, key in (
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_rope_freq_base, "rope_theta"),
        (writer.add_bos_token_id, "bos_token_id"),
        (writer.add_eos_token_id, "eos_token_id"),
    ):
        add(shape[key])
    _add_tokenizer(writer, read("tokenizer"), read("tokenizer_config")["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, shape["num_hidden_layers"])
    half = shape["hidden_size"] // shape["num_attention_heads"] // 2
    for name, weights in _tensors(fetch("model.safetensors")):
        if ".q_proj." in name or ".k_proj." in name:
            # llama.cpp rotates neighbouring rows of a head; these weights pair its two halves.
            rows = np.arange(len(weights)).reshape(-1, 2, half).transpose(0, 2, 1)
            weights = weights[rows.ravel()]
        kind = gguf.GGMLQuantizationType.Q8_0 if weights.ndim > 1 else gguf.GGMLQuantizationType.F32
        known_as = names.get_name(name, try_suffixes=(".weight",))
        writer.add_tensor(known_as, gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_tokenizer(writer, tokenizer, chat_template):
    from gguf import TokenType

    by_id = {number: text for text, number in tokenizer["model"]["vocab"].items()}
    control = {added["id"] for added in tokenizer["added_tokens"]}
    numbers = range(len(by_id))
    pairs = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([by_id[n] for n in numbers])
    writer.add_token_types(
        [TokenType.CONTROL if n in control else TokenType.NORMAL for n in numbers]
    )
    writer.add_token_merges([" ".join(pair) if isinstance(pair, list) else pair for pair in pairs])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat_template)


def _tensors(path):
    """Reads a safetensors file of bfloat16, which is the upper half of a float32."""
    with path.open("rb") as file:
        index = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        index.pop("__metadata__", None)
        for name, entry in sorted(index.items(), key=lambda item: item[1]["data_offsets"]):
            halves = np.fromfile(file, "<u2", int(np.prod(entry["shape"])))
            yield name, (halves.astype("<u4") << 16).view("<f4").reshape(entry["shape"])
