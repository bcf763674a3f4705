"""The .npy files that tools read, and how they write their outputs."""

import numpy as np

from moec_testing.models import MoeModel
from moec_testing.testcase import ToolTest, each

VALUES = np.float32([[0.5, -2, 2**-20], [65504, 0, 3], [-np.inf, 1, 7], [4, 5, 6]])

FLOAT_FILES = {
    "f16": VALUES.astype(np.float16),
    "f64": VALUES.astype(np.float64),
    "big-endian": VALUES.astype(">f4"),
    "Fortran order": np.asfortranarray(VALUES),
    "batch of one": VALUES[None],
    "batch in Fortran order": np.asfortranarray(VALUES.reshape(2, 2, 3)),
}


class Npy(ToolTest):
    def copy_flags(self, element, source):
        kind = f"tensor<?x3x{element}>"
        graph = self.save_ir(f"""
            func.func @copy(%x: {kind}) -> {kind} {{
              %y = moe.cont %x : {kind} -> {kind}
              return %y : {kind}
            }}""")
        return ["moe-ref", graph, "--input", source, "--output", "y.npy"]

    def copy(self, element, source):
        self.tool(*self.copy_flags(element, source))
        return np.load(self.folder / "y.npy")

    @each(FLOAT_FILES)
    def test_floats(self, array):
        np.testing.assert_array_equal(self.copy("f32", self.save(array)), VALUES)

    @each([(2, 0), (3, 0)])
    def test_version(self, version):
        with (path := self.new_path(".npy")).open("wb") as file:
            np.lib.format.write_array(file, VALUES, version)
        np.testing.assert_array_equal(self.copy("f32", path), VALUES)

    @each(["int8", "uint16", "int32", "int64", "uint64"])
    def test_integers(self, kind):
        ids = np.array([[0, 1, 127]], kind)
        np.testing.assert_array_equal(self.copy("i32", self.save(ids)), ids)

    def test_wide_ids_stay_out_of_range(self):
        ids = self.copy("i32", self.save(np.int64([[2**32, -(2**32), -1]])))
        self.assertEqual(ids.tolist(), [[2**31 - 1, -(2**31), -1]])

    def test_refusals(self):
        good = self.save(VALUES).read_bytes()
        np.savez(self.folder / "many.npz", VALUES)
        for message, contents in {
            "truncated inside its header": good[:40],
            "truncated.*cannot hold": good[:-1],
            r"cannot hold the shape \[4611686018427387904, 3\]": good.replace(
                b"(4, 3), }" + b" " * 18, b"(4611686018427387904, 3), }"
            ),
            "no plain array": self.save(np.zeros(3, "f4,f4")).read_bytes(),
            "type '<c8'": self.save(VALUES.astype(np.complex64)).read_bytes(),
            "zip archive": (self.folder / "many.npz").read_bytes(),
            r"shape \[3, 4\]; expected \[T, 3\]": self.save(VALUES.T).read_bytes(),
        }.items():
            (path := self.new_path(".npy")).write_bytes(contents)
            self.assert_refuses(message, *self.copy_flags("f32", path))


class Outputs(ToolTest):
    def setUp(self):
        super().setUp()
        self.model = MoeModel(hidden=32, width=32).write(self.new_path(".gguf"))

    def test_a_link_stays_a_link(self):
        file, link = self.folder / "file.mlir", self.folder / "link.mlir"
        file.write_text("old")
        link.symlink_to(file)
        self.tool("moe-import", self.model, "-o", link)
        self.assertTrue(link.is_symlink())
        self.assertEqual(file.read_text(), self.tool("moe-import", self.model))

    def test_refusals(self):
        for message, output in {
            "would replace the input": self.model,
            "is a folder": self.folder,
            "nowhere/a.mlir.*No such file": "nowhere/a.mlir",
            "No space left": "/dev/full",
        }.items():
            self.assert_refuses(message, "moe-import", self.model, "-o", output)
