"""IR that would overflow the parser's stack is refused."""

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
    @each(NESTED)
    def test_has_a_limit(self, nested):
        shallow, deep = self.save_ir(nested(480)), self.save_ir(nested(100_000))
        for tool in ("moe-import", "moe-opt"):
            self.tool(tool, shallow)
            self.assert_refuses("nested more than 500 deep", tool, deep, "-o", "out")

    def test_ignores_strings_and_comments(self):
        brackets = "([{<" * 1000
        text = f"// {brackets}\n" + attribute(f'"\\"{brackets}"')
        self.tool("moe-import", self.save_ir(text))
