"""Device code that a program keeps in an array, and loads through the driver."""

import subprocess

import pytest


@pytest.mark.parametrize("kind", ["cubin", "fatbin", "neither"])
def test_code_in_an_array_is_a_visible_skip(kind, cubin, fatbin, write, check):
    other = write("other.bin", b"\x7fELF\2\1\1" + bytes(64))
    embedded = {"cubin": cubin("kernels.cu"), "fatbin": fatbin, "neither": other}[kind]
    write("blob.s", f'.section .rodata.blob, "a"\n.skip 3\n.incbin "{embedded}"\n')
    subprocess.run(["as", "blob.s", "-o", "blob.o"], check=True)
    subprocess.run(["ar", "rcS", "lib.a", "blob.o", cubin("kernels.cu")], check=True)
    done = check("lib.a", "expect EXIT", options="--kernel interpret")
    skipped = [result["message"].split(",")[0] for result in done.results(status="skipped")]
    expected = [] if kind == "neither" else ["blob.o keeps cubins or fatbins as plain data"]
    assert (done.code, skipped) == (0, expected)
