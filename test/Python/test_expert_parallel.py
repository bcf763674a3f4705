"""The example, as two processes on this machine's loopback interface."""

import socket
from dataclasses import replace

from support import CHECKOUT, MODEL, PackageTest

from moec_testing.execution import FLOAT_TOLERANCE


class ExpertParallel(PackageTest):
    needs = ("torch",)

    def test_two_processes(self):
        import torch

        # The slices are unequal, and only one of them may add the shared expert.
        shape = {"experts": 7, "used": 3, "shared_width": 32, "shared_gate": True}
        model = replace(MODEL, architecture="qwen2moe", **shape)
        path = model.write(self.new_path(".gguf"))
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        processes = [
            self.start_python(
                CHECKOUT / "examples/expert_parallel.py",
                *(path, "--layer=2", "--tokens=12", f"--save={self.folder}"),
                MASTER_ADDR="127.0.0.1",
                MASTER_PORT=str(port),
                GLOO_SOCKET_IFNAME="lo",
                WORLD_SIZE="2",
                RANK=str(rank),
                LOCAL_RANK=str(rank),
            )
            for rank in range(2)
        ]
        for process in processes:
            self.finish(process)
        saved = [torch.load(self.folder / f"rank{rank}.pt") for rank in range(2)]
        self.assertFalse(saved[0]["x"].equal(saved[1]["x"]))
        for tensors in saved:
            expected = self.reference(path, {"x": tensors["x"].numpy()})["y"]
            self.assert_close(tensors["y"].numpy(), expected, FLOAT_TOLERANCE)
