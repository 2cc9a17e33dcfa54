"""The pages' short names tell all functions apart."""

from hypothesis import given
from hypothesis import strategies as st

from sassprobe.report.pages.labels import labels_of

PADDING = "some::very::long::Namespace::Configuration<int, float, double>, " * 2


def test_a_label_is_as_short_as_it_can_be():
    names = ["one(int)", "k(float*)", "k(int*)", "t<1>(int)", "t<2>(int)"]
    assert list(labels_of(names).values()) == ["one", "k(float*)", "k(int*)", "t<1>", "t<2>"]


def test_long_instances_keep_the_words_in_which_they_differ():
    instances = [("Sin", "float"), ("Sin", "half"), ("Cos", "float")]
    names = [f"ns::map<{PADDING}{op}, {PADDING}{kind}>(int)" for op, kind in instances]
    assert list(labels_of(names).values()) == [
        "map\u2026, Sin\u2026, float>\u2026",
        "map\u2026, Sin\u2026, half>\u2026",
        "map\u2026, Cos\u2026",
    ]


@given(st.sets(st.lists(st.sampled_from(["a", "ab", "b<a>", "b<a, a>", "a*"])).map(", ".join)))
def test_no_two_signatures_share_a_label(arguments):
    names = [f"k<{PADDING}{text}>()" for text in arguments] + [f"k({text})" for text in arguments]
    assert len(set(labels_of(names).values())) == len(names)
