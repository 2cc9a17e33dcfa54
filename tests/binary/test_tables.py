"""What a cubin holds besides its code, against what its source says."""

import struct

import pytest

from sassprobe.binary.containers import Image
from sassprobe.binary.cubin import Cubin
from sassprobe.binary.scan import Demand, scan
from sassprobe.sass.attributes import MemberMask
from sassprobe.sass.data import ADDRESS_BANK, HIGH_32, LOW_32, USER_BANK


@pytest.fixture(params=["sm_80", "sm_90", "sm_120"])
def functions(request, cubin, toolkit):
    image = Image.of_cubin(cubin("tables.cu", request.param).read_bytes())
    ((scanned,),) = scan([image], toolkit, Demand())
    return {function.symbol: function for function in scanned.functions}


def test_variables_have_their_initial_bytes(functions):
    data = functions["reads"].module_data

    def initial(name):
        variable = data.variables[name]
        return data.sections[variable.section].read(variable.offset, variable.size)

    assert initial("coef") == struct.pack("<4f", 1, 2, 3, 4)
    assert initial("lut") == struct.pack("<4i", 5, 6, 7, 8)
    assert initial("zeroed") == bytes(20)
    assert initial("$str") == b"%d\n\0"
    assert data.variables["coef"] in data.bank(USER_BANK, "reads").variables


def test_pointers_in_data_name_their_targets(functions):
    data = functions["reads"].module_data
    for name, target in {"third": ("lut", 8), "second": ("coef", 4)}.items():
        pointer = data.variables[name]
        (found,) = data.sections[pointer.section].relocations
        assert (found.offset, found.symbol.name, found.addend) == (pointer.offset, *target)
    addressed = {r.symbol.name for r in data.bank(ADDRESS_BANK, "reads").relocations}
    assert addressed == {"lut", "zeroed", "third", "$str", "vprintf"}


def test_relocatable_code_names_its_data(cubin):
    data = Cubin(cubin("tables.cu", "sm_90", "-rdc=true").read_bytes()).module_data
    kinds = {r.type for r in data.code_relocations["reads"] if r.symbol.name == "zeroed"}
    assert kinds == {LOW_32, HIGH_32}
    assert data.variables["zeroed"].size == 20


def test_launch_attributes(functions):
    reads, syncs = functions["reads"].attributes, functions["syncs"].attributes
    number = functions["syncs"].arch.number
    assert reads.parameters == ((0, 8), (8, 1), (16, 8))
    assert reads.parameter_base == {80: 0x160, 90: 0x210, 120: 0x380}[number]
    assert (reads.cluster, reads.max_block, reads.barriers, reads.frame) == (None, None, 0, 8)
    assert syncs.cluster == ((2, 3, 1) if number >= 90 else None)
    assert (syncs.max_block.threads, syncs.barriers, syncs.static_shared) == (128, 4, 512)
    assert syncs.reserved_shared == (1024 if number >= 90 else 0)


def test_a_syncwarp_that_became_a_nop_is_listed(functions):
    syncs = functions["syncs"]
    opcodes = {address: m.opcode for address, m in syncs.code.mnemonics().items()}
    masks = {opcodes[address]: mask for address, mask in syncs.attributes.warp_wide.items()}
    if syncs.arch.number < 90:
        assert masks["NOP"] == masks["SHFL"] == MemberMask(is_known=False)
    else:
        assert masks["NOP"] == MemberMask()
        assert masks["SHFL"].is_known and masks["SHFL"].operand.register is not None
