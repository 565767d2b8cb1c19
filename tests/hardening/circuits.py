"""Random masked circuits in C, each with what it computes in Python."""

import random

WORD = 0xFFFFFFFF
HEAD = """#include <stdint.h>
#define KEEP(x) ({{ uint32_t kept = (x); __asm__("" : "+l"(kept)); kept; }})
#define EACH(i) _Pragma("GCC unroll {unroll}") for (int i = 0; i < {shares}; i++)
typedef struct {{ uint32_t s[{shares}]; }} word;
static {inline} void xor(word *c, const word *a, const word *b) {{ EACH(i) c->s[i] = a->s[i] ^ b->s[i]; }}
static {inline} void rotate(word *c, const word *a, int n) {{ EACH(i) c->s[i] = a->s[i] >> n | a->s[i] << (32 - n); }}
static {inline} void refresh(word *c, const word *a, const uint32_t **r) {{
    EACH(i) c->s[i] = a->s[i];
    EACH(i) for (int j = i + 1; j < {shares}; j++) {{
        uint32_t fresh = *(*r)++;
        c->s[i] = KEEP(c->s[i] ^ fresh);
        c->s[j] = KEEP(c->s[j] ^ fresh);
    }}
}}
static {inline} void and(word *c, const word *a, const word *given, const uint32_t **r) {{
    word b;
    refresh(&b, given, r);
    EACH(i) c->s[i] = KEEP(a->s[i] & b.s[i]);
    EACH(i) for (int j = i + 1; j < {shares}; j++) {{
        uint32_t fresh = *(*r)++;
        c->s[i] = KEEP(c->s[i] ^ fresh);
        fresh = KEEP(fresh ^ KEEP(a->s[i] & b.s[j]));
        c->s[j] = KEEP(c->s[j] ^ KEEP(fresh ^ KEEP(a->s[j] & b.s[i])));
    }}
}}
void f(word *out, const word *a, const word *b, const uint32_t *r) {{
    word w0 = *a, w1 = *b;
"""


def circuit(seed, gates, shares=2):
    """The source, the manifest's buffers and arguments, and a function of the two secrets."""
    rng, lines, steps = random.Random(seed), [], []
    for new in range(2, gates + 2):
        kind = "and" if new == 2 else rng.choice(["and", "xor", "rotate", "refresh"])
        a, b, n = new - 1, rng.randrange(new - 1), rng.randrange(1, 32)
        rest = {"and": f"&w{b}, &r", "xor": f"&w{b}", "rotate": n, "refresh": "&r"}[kind]
        lines.append(f"    word w{new}; {kind}(&w{new}, &w{a}, {rest});\n")
        steps.append((kind, a, b, n))

    def evaluate(*wires):
        wires = list(wires)
        for kind, a, b, n in steps:
            x, y = wires[a], wires[b]
            rotated = (x >> n | x << 32 - n) & WORD
            wires.append({"and": x & y, "xor": x ^ y, "rotate": rotated, "refresh": x}[kind])
        return wires[-1]

    inline = rng.choice(["inline __attribute__((always_inline))", "__attribute__((noinline))"])
    head = HEAD.format(shares=shares, inline=inline, unroll=rng.choice([1, shares]))
    source = f"{head}{''.join(lines)}    EACH(i) out->s[i] = w{gates + 1}.s[i];\n}}"
    buffers = f"""
        a = {{ size = 4, role = "secret", shares = {shares} }}
        b = {{ size = 4, role = "secret", shares = {shares} }}
        r = {{ size = {4 * gates * shares * (shares - 1)}, role = "random" }}
        out = {{ size = 4, role = "output", shares = {shares} }}
    """
    source = source.replace(
        "word w0 = *a, w1 = *b;",
        "word w0, w1; EACH(i) w0.s[i] = KEEP(a->s[i]), w1.s[i] = KEEP(b->s[i]);",
    )
    return source, buffers, '["out", "a", "b", "r"]', evaluate
