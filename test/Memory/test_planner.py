"""The planner and the verifier against a brute-force check of random plans."""

import itertools
import re

import numpy as np

from moec_testing.testcase import ToolTest, each

MAX_TOKENS = 40
TOKENS = np.arange(1, MAX_TOKENS + 1)
AFFINE = r"<(\d+)T \+ (\d+)>"
LAUNCH = "plan.launch @kernels::@k grid <0T ceildiv 1 * 1 + 1>"
KERNELS = "module @kernels { func.func nested @k(!llvm.ptr, i32) }\n"


def program(name, sizes, lifetimes, offsets=None):
    """Each launch names one buffer. A lifetime is a pair of launches."""
    bound = "workspace <0T + 1000000>" if offsets else ""
    lines = [f"plan.program @{name} {bound} {{", f"plan.variant 1 to {MAX_TOKENS} {{"]
    for i, size in enumerate(sizes):
        place = "offset <{}T + {}>".format(*offsets[i]) if offsets else ""
        lines.append(f'%b{i} = plan.buffer "b" size <{size[0]}T + {size[1]}> {place}')
    uses = {first: f"write %b{i}" for i, (first, _) in enumerate(lifetimes)}
    uses |= {last: f"read %b{i}" for i, (_, last) in enumerate(lifetimes)}
    lines += [f"{LAUNCH} ({uses[time]})" for time in sorted(uses)]
    return "\n".join([*lines, "}}\n"])


def at_every_count(affines):
    per_token, fixed = np.array(affines, np.int64).T
    return per_token[:, None] * TOKENS + fixed[:, None]


def collides(sizes, lifetimes, offsets):
    begin = at_every_count(offsets)
    end = begin + at_every_count(sizes)
    return any(
        lifetimes[i][0] <= lifetimes[j][1]
        and lifetimes[j][0] <= lifetimes[i][1]
        and ((begin[i] < end[j]) & (begin[j] < end[i])).any()
        for i, j in itertools.combinations(range(len(sizes)), 2)
    )


class Planner(ToolTest):
    def random_buffers(self, count):
        sizes = self.rng.integers(1, [100, 2000], (count, 2))
        sizes *= self.rng.choice([[1, 0], [0, 1], [1, 1]], count)
        lifetimes = np.sort(self.rng.permutation(2 * count).reshape(count, 2))
        return sizes.tolist(), lifetimes.tolist()

    # With 320 buffers, more are live at once than the planner compares.
    @each({"few": (6, 60), "many": (40, 10), "crowded": (320, 1)})
    def test_plans_are_safe_at_every_token_count(self, case):
        count, programs = case
        cases = [self.random_buffers(count) for _ in range(programs)]
        text = KERNELS + "".join(program(f"p{i}", *c) for i, c in enumerate(cases))
        passes = ["--plan-workspace=alignment=16", "--plan-verify"]
        planned = self.tool("moe-opt", self.save_ir(text), *passes)
        results = planned.split("plan.program")[1:]
        for (sizes, lifetimes), result in zip(cases, results, strict=True):
            offsets = re.findall("offset " + AFFINE, result)
            bound = at_every_count(re.findall("workspace " + AFFINE, result))[0]
            ends = (at_every_count(offsets) + at_every_count(sizes)).max(axis=0)
            self.assertFalse(collides(sizes, lifetimes, offsets))
            self.assertFalse((at_every_count(offsets) % 16).any())
            self.assertTrue((ends <= bound).all())
            self.assertEqual(ends[-1], bound[-1])

    def test_verifier_rejects_every_collision(self):
        chunks, unsafe = [], 0
        for _ in range(300):
            sizes, lifetimes = self.random_buffers(4)
            offsets = (16 * self.rng.integers(0, [12, 400], (4, 2))).tolist()
            if collides(sizes, lifetimes, offsets):
                unsafe += 1
                chunks.append(KERNELS + program("p", sizes, lifetimes, offsets))
        self.assertGreater(unsafe, 100)
        source = self.save_ir("// -----\n".join(chunks))
        every_one = rf"\A((.*(?<!overwrites it)\n)*.*overwrites it\n){{{unsafe}}}"
        self.assert_refuses(
            every_one, "moe-opt", source, "--split-input-file", "--plan-verify"
        )
