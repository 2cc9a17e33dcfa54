import pytest
from hypothesis import given
from hypothesis import strategies as st

from sassprobe.errors import InputError
from sassprobe.rules.grammar import parse_rule


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("expect F2IQ", "did you mean F2I"),
        ("forbid ZZ*", "no arch has an opcode"),
        ("forbid @lcoal", "did you mean @local"),
        ("expcet F2I", "did you mean expect"),
        ("limit regs <= 4", "The metrics are"),
        ("limit registers", "comparison is missing"),
        ("limit registers <= many", "not a whole number"),
        ("limit registers <= 4 in loop", "takes no scope"),
        ("expect F2I = 1", "is not one of"),
        ("expect F2I >= 0", "checks nothing"),
        ("forbid F2I == 1", "the form is"),
        ("forbid F2I F2IP", "cannot read 'F2IP'"),
        ("forbid F2I|", "is not a pattern"),
        ("forbid CALL(x", "brackets"),
        ("forbid DEPBAR(SB0,)", "is empty"),
        ("forbid in loop", "pattern is missing"),
        ("forbid LDG between BAR", "`and` is missing"),
        ("every LDG", "`is` is missing"),
        ("forbid F2I on", "no arch is named"),
        ("forbid F2I on sm_90 on sm_80", "given twice"),
        ("", "is missing"),
        ("forbid IMAD(.., 0x10)", "three dots"),
        ("forbid LDG[stall > 15]", "checks nothing"),
        ("forbid LDS[conflicts < 1]", "checks nothing"),
        ("forbid STG[feeds FADD]", "has no result"),
        ("forbid LDG[predicated, not predicated]", "checks nothing"),
        ("forbid FADD[conflicts > 1]", "has no conflicts"),
        ("forbid LDG[divergant]", "did you mean divergent"),
        ("lint slow-convret", "did you mean slow-convert"),
        ("lint division in loop", "the form is"),
    ],
)
def test_a_bad_rule_says_what_is_wrong(text, complaint):
    with pytest.raises(InputError) as refusal:
        parse_rule(text)
    assert complaint in str(refusal.value)


def test_a_new_opcode_can_be_declared():
    assert parse_rule("expect ZZMMA.F4", ["zzmma"]).assertion == "expect ZZMMA.F4"


def test_case_and_spacing_do_not_matter():
    rule = parse_rule("EXPECT  ldl | Stl.128>=2   IN   LOOP  CUDA 13.0+ ON 9.0,SM80")
    assert rule.canonical == "expect LDL|STL.128 >= 2 in loop on sm_90, sm_80 cuda 13.0+"


PATTERNS = st.lists(
    st.sampled_from(["F2I", "ldg.128", "ATOM*.SYS", "@fp64", "DEPBAR.LE(SB0, 0x0)", "CALL(*d*)"]),
    min_size=1,
    max_size=3,
).map("|".join)
BOUNDS = st.builds(
    "{} {}".format, st.sampled_from(["==", "!=", "<=", ">=", "<", ">"]), st.integers(1, 999)
)
SCOPES = st.one_of(
    st.sampled_from(["", "in loop", "outside loop"]),
    st.builds("before {}".format, PATTERNS),
    st.builds("after {}".format, PATTERNS),
    st.builds("between {} and {}".format, PATTERNS, PATTERNS),
)
CLAIMS = st.one_of(
    st.builds("expect {} {} {}".format, PATTERNS, BOUNDS | st.just(""), SCOPES),
    st.builds("forbid {} {}".format, PATTERNS, SCOPES),
    st.builds("every {} is {} {}".format, PATTERNS, PATTERNS, SCOPES),
    st.builds("limit {} {}".format, st.sampled_from(["registers", "spills"]), BOUNDS),
)
CONDITIONS = st.sampled_from(
    ["", "on sm_86+", "on 75,sm_80-sm_89 cuda 12", "cuda 12.4-12.9, 13.0+"]
)


@given(CLAIMS, CONDITIONS)
def test_rules_round_trip(assertion, conditions):
    rule = parse_rule(f"{assertion} {conditions}")
    again = parse_rule(rule.canonical)
    assert again.canonical == rule.canonical
    assert (again.bound, again.conditions, again.assertion) == (
        rule.bound,
        rule.conditions,
        rule.assertion,
    )
