"""Reading values, and telling whether one restates another."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hoptrace_analysis.text import arithmetic, claims, outcomes, passages
from hoptrace_analysis.text.number_words import with_digits
from hoptrace_analysis.text.passages import Document
from hoptrace_analysis.text.values import find_values, source_values


def is_restated(quote, source):
    claim = passages.read_claim(quote, "en")
    assert claim.values
    return not passages.missing_values(claim, [Document(source)])


@pytest.mark.parametrize(
    ("quote", "source"),
    [
        ("1.2M", "1,200,000"),
        ("42,000,000", "**$42 million**"),
        ("1.2 million", "Umsatz: 1.200.000,00 €"),
        ("1,200,000", "le total est de 1 200 000 €"),
        ("1,234.50", "CHF 1'234.50"),
        ("1.2 million", "₹12,00,000"),
        ("42 million", "4200万"),
        ("3.5 billion", "Der Umsatz ist 3,5 Mrd. Euro"),
        ("about 300 metres", "284 m"),
        ("86K", '{"seats":86340}'),
        ("$42.50", '{"unit_cents":4250}'),
        ("12.5%", "rate,0.125"),
        ("288 miles", '{"distance_m":463000}'),
        ("86°F", "max 30C"),
        ("3 years", '{"warranty_months":36}'),
        ("$612.4M", "USD thousands: 612,400"),
        ("twelve pallets", "pallets=12"),
        ("12 hours", "Bitte zwölf Stunden vorher nichts essen und die Karte mitbringen"),
        ("March 10", "2026-03-10T08:00:00Z"),
        ("10 March 2026", "el 10 de marzo de 2026"),
        ("3 April 2026", "03/04/2026"),
        ("2:25 pm", "14h25"),
        ("a quarter past two", "14:15"),
        ("between 5 and 8 in the evening", "peak 17:00-20:00"),
        ("7:40 am", "BOGLIM 0740 1050"),
        ("a year and a half", "within 18 months"),
        ("three-quarters full", "pct_full=74"),
        ("Three-eighths of them", "share: 37.5%"),
        ("$60+ billion", "$62.72 billion"),
        ("60p", "fines: 0.60"),
        ("ending in 6031", "card_4426031"),
        ("NV482", "flight NV 482"),
        ("900 418 227", "tel. +34 900-418-227"),
        ("example.org/a at www.example.org/a", "https://example.org/a/"),
    ],
)
def test_a_reworded_value_is_the_same_value(quote, source):
    assert is_restated(quote, source)


@pytest.mark.parametrize(
    ("quote", "source"),
    [
        ("86,340", "68,340"),
        ("42,000,000", "4,200,000"),
        ("$42M", "$42,000"),
        ("5,280 kg", "5,280 lb"),
        ("20%", "25.0%"),
        ("$66", "66%"),
        ("March 11", "2026-03-10"),
        ("2:25 am", "14:25"),
        ("RF-77121", "RF-77120"),
        ("https://example.org/b", "https://example.org/a"),
    ],
)
def test_another_value_is_not(quote, source):
    assert not is_restated(quote, source)


@pytest.mark.parametrize(
    ("claim", "sources", "formula"),
    [
        ("$66.00", "$42.50 and $23.50", "$23.50 + $42.50"),
        ("25.0%", "from 489.9 to 612.4", "the change from 489.9 to 612.4"),
        ("$357.15", "$119.05 a night", "$119.05 × 3"),
        ("3,117", "1,001, 1,013, 502 and 601", "1,001 + 1,013 + 502 + 601"),
        ("$9,137", "$42.50 and $23.50", None),
    ],
)
def test_arithmetic_explains_a_figure(claim, sources, formula):
    assert arithmetic.explain(find_values(claim)[0], source_values(sources)) == formula


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.text("0123456789,.:/-' %$€eMkmh٣²万\n\\{}\"@") | st.text())
def test_any_text_can_be_read(text):
    assert len(with_digits(text, "en")) == len(text)
    values = source_values(text)
    assert all(0 <= value.start < value.end <= len(text) for value in values)
    claim = passages.read_claim(text)
    passages.best_match(claim, Document(text))
    for value in claims.find_claims(text):
        arithmetic.explain(value, values)
    outcomes.read_failure(text)
