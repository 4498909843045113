import pytest

from hoptrace_dashboards.components.highlight import highlight
from hoptrace_dashboards.markup import el
from support.pages import text, texts


@pytest.mark.parametrize(
    ("excerpt", "words", "marked"),
    [
        ("The Team\nplan grew.", "team plan", ["Team\nplan"]),
        ("41 of 1,410, or 41.5 and 2.41", "41", ["41"]),
        ("Of them, 86,340 are on the Team plan.", "86K on Team", ["86,340", "Team"]),
        ("a (b) [c]", "(b) [", ["(b) ["]),
        ("Nothing like it.", "86,340", []),
        ("Nothing to look for.", " ", []),
    ],
)
def test_words_are_marked_and_the_text_is_unchanged(excerpt, words, marked):
    node = el("p", highlight(excerpt, words))
    assert (texts(node, "mark"), text(node)) == (marked, excerpt)
