"""A cached build is reused only while it is the one that the compiler would make."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import need

import leaklab
from leaklab._support import cache
from leaklab._target.compiler import find_toolchain


@pytest.fixture(params=["clang", "gcc"])
def compiler(request):
    if request.param == "gcc":
        need("arm-none-eabi-gcc")
    return request.param


@pytest.fixture(scope="module")
def own_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def project(tmp_path, own_cache, monkeypatch):
    """Writes files into a folder with an awkward name, and gives the byte that `f` stores."""
    monkeypatch.setenv("LEAKLAB_CACHE_DIR", str(own_cache))
    folder = tmp_path / "my projé"

    def answer(files, compiler="clang", source="f.c"):
        manifest = (
            f'sources = ["{source}"]\nincludes = ["port", "lib"]\ncore = "cortex-m4"\ncall = "f"\n'
            'args = ["out"]\n[buffers]\nout = { size = 1, role = "output" }\n'
        )
        for name, text in ({"f.toml": manifest, "port/.keep": "", "lib/.keep": ""} | files).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        return leaklab.exec(leaklab.build(folder / "f.toml", compiler=compiler)).buffers["out"][0]

    return answer


STORE = "void f(char *out) { *out = ANSWER; }\n"


def test_headers_that_change_appear_or_hide_another(project, compiler):
    source = '#include "crypto/ct.h"\n#if __has_include("extra.h")\n#undef ANSWER\n#define ANSWER 4\n#endif\n'
    assert project({"f.c": source + STORE, "lib/crypto/ct.h": "#define ANSWER 1\n"}, compiler) == 1
    assert project({"lib/crypto/ct.h": "#define ANSWER 2\n"}, compiler) == 2
    assert project({"port/crypto/ct.h": "#define ANSWER 3\n"}, compiler) == 3
    assert project({"lib/extra.h": ""}, compiler) == 4


@pytest.mark.parametrize(
    "include",
    ['.include "sub/body.inc"', '.macro pull name\n.include "\\name"\n.endm\npull sub/body.inc'],
    ids=["plain", "by a macro"],
)
def test_what_only_the_assembler_reads(project, compiler, include):
    source = f".syntax unified\n.thumb\n.global f\n.type f, %function\nf:\n{include}\nstrb r1, [r0]\nbx lr\n"
    assert project({"f.s": source, "lib/sub/body.inc": "movs r1, #1\n"}, compiler, "f.s") == 1
    assert project({"lib/sub/body.inc": "movs r1, #2\n"}, compiler, "f.s") == 2
    assert project({"port/sub/body.inc": "movs r1, #3\n"}, compiler, "f.s") == 3


@pytest.fixture
def commands(monkeypatch):
    """The programs that have been run."""
    seen, run = [], subprocess.run
    monkeypatch.setattr(subprocess, "run", lambda c, **more: seen.append(c) or run(c, **more))
    return seen


def test_a_hit_only_preprocesses(project, commands):
    project({"f.c": "#define ANSWER 1\n" + STORE})
    commands.clear()
    assert project({"f.c": "#define ANSWER 1\n" + STORE}) == 1
    assert ["-E" in command for command in commands] == [True]


def test_a_hit_on_a_bundled_target_starts_no_program(monkeypatch):
    first = leaklab.build("aes128/masked:encrypt").elf
    monkeypatch.delattr(subprocess, "run")
    assert leaklab.build("aes128/masked:encrypt").elf == first


def test_variants_share_the_objects_that_their_macros_leave_alone(
    tmp_path, monkeypatch, compiler, commands
):
    def built(cache, *variants):
        monkeypatch.setenv("LEAKLAB_CACHE_DIR", str(tmp_path / cache))
        commands.clear()
        targets = [leaklab.build(f"rekey/{name}:multiply", compiler=compiler) for name in variants]
        return [target.firmware.digest for target in targets], sum("-c" in c for c in commands)

    other, _ = built("shared", "masked")
    after_the_other, fewer = built("shared", "masked-2")
    alone, compilations = built("own", "masked-2")
    assert after_the_other == alone != other
    assert 0 < fewer < compilations - len(find_toolchain(compiler, "cortex-m4").runtime)


def test_a_damaged_cache_heals(project, own_cache):
    assert project({"f.c": "#define ANSWER 7\n" + STORE}) == 7
    for suffixes in (".elf", ".elf .o", ".key .json"):
        damaged = [path for path in own_cache.rglob("*.*") if path.suffix in suffixes.split()]
        assert damaged
        for path in damaged:
            path.write_bytes(path.read_bytes()[:20])
        assert project({}) == 7


def test_makers_at_once_agree(tmp_path, monkeypatch):
    monkeypatch.setenv("LEAKLAB_CACHE_DIR", str(tmp_path))

    def fetch(_):
        return cache.cached("things", "key", ".txt", lambda path: path.write_text("thing"))

    with ThreadPoolExecutor(8) as pool:
        assert {path.read_text() for path in pool.map(fetch, range(32))} == {"thing"}
    assert sorted(path.suffix for path in (tmp_path / "things").rglob("*")) == ["", ".key", ".txt"]
