"""Models with known answers, from the folders that --cases names.

Each case is a folder with a model, `x.npy`, the right `y.npy` and `ids.npy`, and
`case.json` with "layer" and "tolerance". With `"routing": "external"`,
`route_ids.npy` and `route_weights.npy` are inputs too.
"""

import json

import numpy as np

from moec_testing import settings
from moec_testing.execution import ExecutionTest
from moec_testing.testcase import each


def find_cases():
    cases = {}
    for folder in settings.cases():
        found = {file.parent.name: file.parent for file in folder.rglob("case.json")}
        if not found:
            raise FileNotFoundError(f"{folder} holds no case.json")
        cases |= found
    return cases or {"none": None}


class Cases(ExecutionTest):
    @each(find_cases())
    def test_case(self, folder):
        if folder is None:
            self.skipTest("no folder was given with --cases")
        case = json.loads((folder / "case.json").read_text())
        external = case.get("routing") == "external"
        inputs = {"x": np.load(folder / "x.npy")}
        if external:
            inputs["ids"] = np.load(folder / "route_ids.npy")
            inputs["route_weights"] = np.load(folder / "route_weights.npy")

        model = min(folder.glob("*.gguf"), default=folder / "model")
        compiled = self.compile(model, max(len(inputs["x"]), 1), external=external)
        for evaluate in (compiled.run, compiled.reference):
            outputs = evaluate(inputs, case["layer"])
            if not external:
                expected = np.load(folder / "ids.npy")
                np.testing.assert_array_equal(
                    np.sort(outputs["ids"]), np.sort(expected)
                )
            self.assert_close(
                outputs["y"], np.load(folder / "y.npy"), case["tolerance"]
            )
