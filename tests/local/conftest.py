"""A model small enough to build on the spot, and a hub on loopback that serves it."""

import json
import struct
import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import numpy as np
import pytest

WIDTH = 32
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def safetensors(shapes):
    random, header, data = np.random.default_rng(0), {}, b""
    for name, shape in shapes.items():
        values = random.normal(0, 0.3, shape).astype("<f2").tobytes()
        offsets = [len(data), len(data) + len(values)]
        header[f"model.{name}.weight"] = {"dtype": "F16", "shape": shape, "data_offsets": offsets}
        data += values
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


@pytest.fixture(scope="session")
def tiny_files():
    """One layer of random weights over single bytes: it talks noise, through the real runtime."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    special = ["<|im_start|>", "<|im_end|>"]
    vocabulary = [*special, *map(chr, visible), *map(chr, range(256, 512 - len(visible))), "th"]
    matrices = [f"self_attn.{n}_proj" for n in "qkvo"] + [f"mlp.{n}_proj" for n in ("gate", "up", "down")]
    norms = ["layers.0.input_layernorm", "layers.0.post_attention_layernorm", "norm"]
    descriptions = {
        "config.json": {
            "model_type": "llama",
            "vocab_size": len(vocabulary),
            "hidden_size": WIDTH,
            "intermediate_size": WIDTH,
            "num_hidden_layers": 1,
            "num_attention_heads": 1,
            "max_position_embeddings": 4096,
            "rms_norm_eps": 1e-5,
        },
        "tokenizer.json": {
            "pre_tokenizer": {"type": "ByteLevel"},
            "added_tokens": [{"id": n, "content": text, "special": True} for n, text in enumerate(special)],
            "model": {"type": "BPE", "vocab": {t: n for n, t in enumerate(vocabulary)}, "merges": ["t h"]},
        },
        "tokenizer_config.json": {
            "bos_token": special[0],
            "eos_token": special[1],
            "chat_template": TEMPLATE,
        },
    }
    weights = safetensors(
        {"embed_tokens": [len(vocabulary), WIDTH]}
        | {f"layers.0.{name}": [WIDTH, WIDTH] for name in matrices}
        | {name: [WIDTH] for name in norms}
    )
    return {name: json.dumps(data).encode() for name, data in descriptions.items()} | {
        "model.safetensors": weights
    }


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("REBUT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("REBUT_THREADS", "1")
    return tmp_path / "cache"


@pytest.fixture
def tiny(tmp_path, tiny_files, cache):
    folder = tmp_path / "tiny"
    folder.mkdir()
    for name, content in tiny_files.items():
        (folder / name).write_bytes(content)
    return folder


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), HubRequest)
        self.repositories = {}
        self.downloaded = []

    def stop(self):
        self.shutdown()
        self.server_close()


class HubRequest(BaseHTTPRequestHandler):
    def do_GET(self):
        path = urlsplit(self.path).path.removeprefix("/api/models").strip("/")
        repository, _, name = path.partition("/resolve/main/")
        files = self.server.repositories.get(repository)
        if files is None:
            return self.send_error(403)
        listing = {"id": repository, "siblings": [{"rfilename": file} for file in files]}
        body = files[name] if name else json.dumps(listing).encode()
        self.send_response(200)
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("ETag", sha256(body).hexdigest())
        self.send_header("Content-Length", len(body))
        self.end_headers()
        if self.command == "GET":
            self.server.downloaded += [name] if name else []
            self.wfile.write(body)
        return None

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch, cache):
    hub = Hub()
    threading.Thread(target=hub.serve_forever, args=(0.05,), daemon=True).start()
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    for name in ("HF_HUB_CACHE", "HF_HUB_OFFLINE"):
        monkeypatch.delenv(name, raising=False)
    yield hub
    hub.stop()
