"""The base of tests that run llama.cpp's own programs."""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import time

import numpy as np
from llama_case import INSTALLATION, PLUGIN, LlamaTest, with_steady_routing

from moec_testing import qwen3
from moec_testing.models import MoeModel

SERVER = INSTALLATION / "bin/llama-server"
TOKENS = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
TOKENIZER = {
    "tokenizer.ggml.model": "llama",
    "tokenizer.ggml.tokens": TOKENS,
    "tokenizer.ggml.token_type": list(np.int32([2, 3, 3] + [6] * 256)),
}


def tiny_with_tokenizer():
    metadata, tensors = qwen3.q4_k_m(MoeModel(layers=2), vocabulary=len(TOKENS))
    return metadata | TOKENIZER, with_steady_routing(tensors)


@contextlib.contextmanager
def running(test, command, is_ready, seconds=300, **variables):
    """Gives a server and the file of its output, once that satisfies `is_ready`."""
    output = test.new_path(".log")
    variables = os.environ | test.environment | variables
    with output.open("w") as log:
        server = subprocess.Popen(
            command, cwd=test.folder, env=variables, stdout=log, stderr=log
        )
    try:
        deadline = time.monotonic() + seconds
        while not is_ready(output):
            is_starting = server.poll() is None and time.monotonic() < deadline
            test.assertTrue(is_starting, output.read_text())
            time.sleep(0.05)
        yield server, output
    finally:
        # Ollama stops its runners only if it is asked to end.
        server.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            server.wait(60)
        server.kill()
        server.wait()


class ServerTest(LlamaTest):
    def setUp(self):
        super().setUp()
        if not SERVER.exists():
            self.skipTest("this llama.cpp has no programs")
        self.environment["LLAMA_CACHE"] = str(self.folder)

    def write_model(self):
        self.write(tiny_with_tokenizer()).rename(self.folder / "model.gguf")

    def request(self, path, body=None):
        """None until the server is ready."""
        connection = http.client.HTTPConnection("localhost")
        with socket.socket(socket.AF_UNIX) as connection.sock:
            connection.sock.settimeout(300)
            if connection.sock.connect_ex(str(self.folder / "server.sock")):
                return None
            connection.request("POST" if body else "GET", path, json.dumps(body))
            response = connection.getresponse()
            return json.load(response) if response.status == 200 else None

    @contextlib.contextmanager
    def serving(self, model, flags, plugin=PLUGIN):
        """Gives the file of the server's output."""
        command = [SERVER, "-m", model, "--host", "server.sock", "-c", "1024"]
        (self.folder / "server.sock").unlink(missing_ok=True)
        with running(
            self,
            [*command, *flags.split()],
            lambda _: self.request("/health"),
            LD_PRELOAD=str(plugin),
        ) as (server, output):
            yield output
            server.terminate()
            self.assertEqual(server.wait(60), 0, output.read_text())
