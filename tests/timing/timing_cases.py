"""Many small functions in one firmware, each checked under a manifest of its own."""

import itertools
import textwrap

import leaklab

BUFFERS = """
key = { size = 32, role = "secret" }
msg = { size = 32, role = "public" }
out = { size = 32, role = "output" }
"""
HEAD = """\
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noipa))
#endif
#define CASE(name) APART int name(const uint8_t *key, const uint8_t *msg, uint8_t *out)
#define WORDS(p) ((const uint32_t *)(p))
volatile uint32_t sink;
/* A branch that no compiler can turn into a selection. */
#define BRANCH_ON(x) do { if (x) { __asm__ volatile("b 1f\\n1:"); sink = 1; } } while (0)
"""


class Cases:
    def __init__(self, folder, source, **build):
        self.folder, self._build, self._numbers = folder, build, itertools.count()
        self.text = HEAD + textwrap.dedent(source)
        (folder / "cases.c").write_text(self.text)
        self._elves = {}

    def line(self, marker):
        """The number of the one line that ends in `// marker`."""
        lines = self.text.splitlines()
        (number,) = [n for n, line in enumerate(lines, 1) if line.endswith(f"// {marker}")]
        return number

    def manifest(self, call, extra="", buffers=BUFFERS, args='["key", "msg", "out"]', **build):
        """Of the ELF, which is built once for each set of options."""
        build = {"core": "cortex-m4", **self._build, **build}
        key = tuple(sorted(build.items()))
        if key not in self._elves:
            source = self.folder / "source.toml"
            source.write_text(f'sources = ["cases.c"]\ncall = "{call}"\n')
            self._elves[key] = leaklab.build(source, **build).elf
        path = self.folder / f"case{next(self._numbers)}.toml"
        path.write_text(
            f'elf = "{self._elves[key]}"\ncore = "{build["core"]}"\ncall = "{call}"\n'
            f"args = {args}\n{textwrap.dedent(extra)}\n[buffers]\n{textwrap.dedent(buffers)}\n"
        )
        return path

    def check(self, call, extra="", *, options=None, **manifest):
        """The assessment of `check --timing-only`, unless `options` say otherwise."""
        options = {"timing_only": True, "traces": 64} if options is None else options
        gate = leaklab.check(self.manifest(call, extra, **manifest), **options)
        (result,) = gate.assessments
        assert gate.passed == (result.verdict == "clean")
        return result


#: A full check that costs little.
WITH_POWER = {"traces": 1000, "model": "value"}


def found(result):
    """The kind and line of each timing finding that fails the gate."""
    open_ones = [f for f in result.findings if not f.declassified and f.kind != "power"]
    return {(finding.kind, finding.line) for finding in open_ones}


def kinds(result):
    return {kind for kind, _ in found(result)}
