"""The workspace of real layers. Nothing here needs a GPU."""

import re

from moec_testing.graph import Graph, T
from moec_testing.models import MoeModel
from moec_testing.testcase import ToolTest, each

SMALL = MoeModel("qwen35moe", shared_width=256, shared_gate=True)
TARGETS = {"cpu": ("cpu", 64), "sm_90a": ("sm_90a", 256)}
AFFINE = r"<(\d+)T \+ (\d+)>"


def qwen35_35b_a3b():
    """As a graph, because the model file would take half a gigabyte."""
    hidden, experts, used, width = 2048, 256, 8, 512
    g = Graph()
    x = g.input("x", (T, hidden))
    scores = g.unary("soft_max", g.mul_mat(g.weight("router", (experts, hidden)), x))
    ids = g.top_k(scores, used)
    weights = g.get_rows(g.reshape(scores, T, experts, 1), ids)

    def routed(rows, columns):
        matrices = g.weight("experts", (experts, columns, rows.shape[-1]), "q4_k")
        return g.call("mul_mat_id", (matrices, rows, ids), (T, used, columns))

    def shared(rows, columns):
        return g.mul_mat(g.weight("shared", (columns, rows.shape[-1]), "q8_0"), rows)

    def network(product, rows):
        return product(
            g.glu("swiglu", product(rows, width), product(rows, width)), hidden
        )

    slots = g.binary("mul", network(routed, g.reshape(x, T, 1, hidden)), weights)
    gate = g.unary("sigmoid", g.mul_mat(g.weight("gate", (1, hidden)), x))
    gated = g.binary("mul", network(shared, x), gate)
    g.outputs = {"y": g.binary("add", g.sum_slots(slots), gated), "ids": ids}
    return g.text()


def at(tokens, per_token, fixed):
    return int(per_token) * tokens + int(fixed)


def bound(plan, tokens):
    return at(tokens, *re.search("workspace " + AFFINE, plan).groups())


class Workspace(ToolTest):
    def plan(self, source, target, tokens, *flags):
        options = [f"--target={target}", f"--max-tokens={tokens}", *flags]
        return self.tool("moe-compile", source, *options, "--emit=plan", "-o", "-")

    def test_qwen35_fits_in_96_mib_on_hopper(self):
        plan = self.plan(self.save_ir(qwen35_35b_a3b()), "sm_90a", 2048)
        self.assertNotIn("@moe_mul_mat_id", plan)
        self.assertLessEqual(bound(plan, 2048), 96 << 20)

    @each(TARGETS)
    def test_bound_holds_for_every_token_count(self, case):
        target, alignment = case
        plan = self.plan(SMALL.write(self.new_path(".gguf")), target, 300)
        covered = []
        for variant in plan.split("plan.variant ")[1:]:
            first, last = map(int, re.match(r"(\d+) to (\d+)", variant).groups())
            buffers = re.findall(f"size {AFFINE} offset {AFFINE}", variant)
            self.assertTrue(buffers)
            for tokens in range(first, last + 1):
                covered.append(tokens)
                limit = bound(plan, tokens)
                for buffer in buffers:
                    size, offset = at(tokens, *buffer[:2]), at(tokens, *buffer[2:])
                    self.assertLessEqual(offset + size, limit)
                    self.assertEqual(offset % alignment, 0)
        self.assertEqual(covered, [*range(1, 301)])

    @each(list(TARGETS))
    def test_the_stated_minimum_is_the_minimum(self, target):
        model = SMALL.write(self.new_path(".gguf"))
        least = bound(self.plan(model, target, 1), 1)
        flags = [f"--target={target}", "--max-tokens=4", "-o", "a.moe"]
        flags.append(f"--workspace-limit={least - 1}")
        self.assert_refuses(f"minimum is {least} bytes", "moe-compile", model, *flags)
        plan = self.plan(model, target, 4, f"--workspace-limit={least}")
        self.assertEqual(re.findall(r"plan.variant (\d+ to \d+)", plan), ["1 to 1"])
        self.assertEqual(bound(plan, 1), least)

    def test_a_graph_that_mixes_tokens_is_not_chunked(self):
        g = Graph()
        rows = g.unary("exp", g.input("x", (T, 64)))
        g.outputs["y"] = g.view(rows, (T, 64), 0, (0, 4))
        source = self.save_ir(g.text())
        self.assertEqual(
            bound(self.plan(source, "cpu", 8, "--workspace-limit=2048"), 8), 2048
        )
        flags = ["--target=cpu", "--max-tokens=8", "--workspace-limit=2047"]
        message = "minimum is 2048 bytes, because moe.view mixes tokens"
        self.assert_refuses(message, "moe-compile", source, *flags, "-o", "a.moe")
