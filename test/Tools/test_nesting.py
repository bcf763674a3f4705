"""IR that would overflow the parser's stack is refused."""

import resource

from moec_testing.testcase import ToolTest, each

FUNCTION = "func.func @f(%x: tensor<?x4xf32>) -> tensor<?x4xf32> attributes {{a = {}}}"
BODY = " { return %x : tensor<?x4xf32> }"


def attribute(text):
    return FUNCTION.format(text) + BODY


def aliases(n):
    chain = "".join(f"#a-{i + 1} = [#a-{i}]\n" for i in range(n))
    return f"#a-0 = 0\n{chain}" + attribute(f"#a-{n}")


NESTED = {
    "arrays": lambda n: attribute("[" * n + "]" * n),
    "dictionaries": lambda n: attribute("{a = " * n + "0" + "}" * n),
    "types": lambda n: attribute("tuple<" * n + ">" * n),
    "functions": lambda n: attribute("() -> (" * n + ")" * n),
    "regions": lambda n: attribute("0") + "module {" * n + "}" * n,
    "signs": lambda n: attribute("affine_map<(i) -> (" + "- " * n + "i)>"),
    "aliases": aliases,
}


class Nesting(ToolTest):
    def setUp(self):
        super().setUp()
        # The tools inherit the usual stack.
        limits = resource.getrlimit(resource.RLIMIT_STACK)
        self.addCleanup(resource.setrlimit, resource.RLIMIT_STACK, limits)
        resource.setrlimit(resource.RLIMIT_STACK, (8 << 20, limits[1]))

    @each(NESTED)
    def test_ends_in_a_message(self, nested):
        shallow, deep = self.save_ir(nested(500)), self.save_ir(nested(200_000))
        for tool in ("moe-import", "moe-opt"):
            self.tool(tool, shallow)
            self.assert_refuses("nested too deeply", tool, deep, "-o", "out")
