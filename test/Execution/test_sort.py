"""The sort's tables equal those of a stable sort on the host."""

import numpy as np

from moec_testing.execution import ExecutionTest
from moec_testing.testcase import each


def sort_graph(experts, slots):
    pairs, counts = f"tensor<?x{slots}xi32>", f"tensor<{experts}xi32>"
    return f"""
    func.func @sort(%ids: {pairs} {{moe.name = "ids"}})
        -> ({pairs} {{moe.name = "order"}}, {pairs} {{moe.name = "position"}},
            {counts} {{moe.name = "counts"}}) {{
      %groups = moe.sort %ids experts {experts} : {pairs}
      %order, %position, %counts = moe.sort_tables %groups : {pairs}, {pairs}, {counts}
      return %order, %position, %counts : {pairs}, {pairs}, {counts}
    }}"""


def host_sort(ids, experts):
    flat = ids.ravel()
    valid = np.flatnonzero((flat >= 0) & (flat < experts))
    pairs = valid[np.argsort(flat[valid], kind="stable")]
    order, position = np.full((2, flat.size), -1)
    order[: pairs.size] = pairs
    position[pairs] = np.arange(pairs.size)
    return {
        "order": order.reshape(ids.shape),
        "position": position.reshape(ids.shape),
        "counts": np.bincount(flat[valid], minlength=experts),
    }


class Sort(ExecutionTest):
    def check(self, compiled, ids, experts):
        actual = compiled.run({"ids": ids.astype(np.int32)})
        for name, expected in host_sort(ids, experts).items():
            np.testing.assert_array_equal(actual[name], expected, f"{name} {ids.shape}")

    @each([(1, 1), (7, 3), (256, 8), (4096, 64)])
    def test_uneven_ids(self, case):
        """A third of the experts are empty, one is hot, and some ids are invalid."""
        experts, slots = case
        self.need_room_for(experts)
        most = 100_000 // slots + 1
        compiled = self.compile(sort_graph(experts, slots), most)
        live = [e for e in range(experts) if e % 3 != 1]
        invalid = [-1, experts, 2**31 - 1, -(2**31), 2**16]
        for tokens in (1, 37, 1031, most):
            ids = self.rng.choice(live, (tokens, slots))
            ids[self.rng.random(ids.shape) < 0.3] = experts - 1
            spoiled = self.rng.random(ids.shape) < 0.1
            ids[spoiled] = self.rng.choice(invalid, spoiled.sum())
            self.check(compiled, ids, experts)

    @each({"one expert": 5, "no valid id": -1})
    def test_equal_ids(self, value):
        compiled = self.compile(sort_graph(64, 8), 9000)
        for tokens in (2, 9000):
            self.check(compiled, np.full((tokens, 8), value), 64)

    def test_a_limit_far_above_the_batch(self):
        """All blocks then share the pairs, and the last have none."""
        compiled = self.compile(sort_graph(16, 2), 1 << 22)
        self.check(compiled, self.rng.integers(-1, 16, (3000, 2)), 16)

    def test_one_token_for_each_of_256_experts(self):
        ids = self.rng.permutation(256).reshape(256, 1)
        self.check(self.compile(sort_graph(256, 1), 256), ids, 256)
