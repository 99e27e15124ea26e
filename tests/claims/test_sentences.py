import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibrant.answers.kinds import KINDS
from calibrant.grounding.conflicts import conflict_signals
from calibrant.grounding.overlap import overlap_signals
from calibrant.grounding.sentences import split_sentences
from calibrant.grounding.sources import Source
from calibrant.grounding.words import Words
from calibrant.hedging.sentences import hedge_sentence


def sentences(text):
    return [span.of(text) for span in split_sentences(text)]


@pytest.mark.parametrize(
    "expected",
    [
        ["Dr. Ng paid $3.50, e.g. for tea.", "The U.S. Army won.[2]", "**It is so.**", "Done 😀!"],
        ["北京很大。", "上海也很大。"],
        ["यह एक है।", "यह दो है।"],
        ["It was wrapped at\nthe margin.", "So it goes."],
    ],
)
def test_prose_is_split_into_sentences(expected):
    assert sentences(" ".join(expected)) == expected


def test_markdown_gives_a_claim_for_each_item_row_and_block():
    text = "## Steps\n\n1. Boil it. Wait\n2) Serve\n- [x] warm\n• salt\n\n"
    text += "| a | b. C |\n|---|---|\n\n```py\nx = 1. Y\n\ny\n```\n---"
    assert sentences(text) == [
        "Steps",
        "Boil it.",
        "Wait",
        "Serve",
        "warm",
        "salt",
        "| a | b. C |",
        "```py\nx = 1. Y\n\ny\n```",
    ]


@given(st.text("ABé北.。?! \n*-#`|>[]😀"))
def test_sentences_are_in_order_and_lose_no_letter(text):
    spans = split_sentences(text)
    places = [place for span in spans for place in span]
    assert places == sorted(places)
    assert [c for c in "".join(sentences(text)) if c.isalpha()] == [c for c in text if c.isalpha()]


def signals(claim, context):
    source, words = Source(context), Words(claim)
    evidence = source.evidence(words)
    return overlap_signals(words, source, evidence) | conflict_signals(
        words, evidence, None
    ), evidence and evidence.text


@pytest.mark.parametrize(
    ("claim", "context", "evidence"),
    [
        ("It costs 1200.5 dollars.", "Hi there. It costs 1,200.50 dollars. Bye.", "It costs 1,200.50 dollars."),
        ("Two cats sleep.", '["Dogs bark.", "It rains. 2 cats are sleeping."]', "2 cats are sleeping."),
        ("Cats sleep.", '[{"page_content": "Cats sleep.", "rank": 1}]', "Cats sleep."),
        ("It closes at 4 pm.", '{"name": "Spot", "closesAt": "16:00"}', "Closes at: 16:00."),
        ("Cats sleep.", "[1] Cats sleep.\n[2] Dogs bark.", "[1] Cats sleep."),
        ("北京是首都", "上海很大。北京是首都。", "北京是首都。"),
    ],
)
def test_evidence_is_found_in_text_passages_and_json(claim, context, evidence):
    found, shown = signals(claim, context)
    assert (found["words_found"], found["numbers_lacking"], shown) == (1, 0, evidence)


def test_evidence_is_found_at_the_end_of_a_long_context():
    context = " ".join(f"The town of Ab{n}x has a market." for n in range(5000)) + " The town of York has a minster."
    assert signals("York has a minster in town.", context)[1] == "The town of York has a minster."


@pytest.mark.parametrize(
    ("claim", "context", "signal"),
    [
        ("The shop is not open on Sundays.", "The shop is open on Sundays.", "no_added_negation"),
        ("The shop is open on Sundays.", "The shop isn't open on Sundays.", "no_dropped_negation"),
        ("It has parking.", '{"parking": false}', "no_dropped_negation"),
        ("The bridge opened in 1935.", "The bridge opened in 1932. A ferry sank in 1935.", "no_changed_number"),
        ("A ferry sank in 1935.", "The bridge opened in 1932. A ferry sank in 1935.", None),
        ("It holds about 2,500 books.", "It holds 2,480 books.", None),
        ("No parking is available.", "Parking is not available.", None),
        ("The deposit is unavailable to guests.", "The deposit is not available to guests.", None),
        ("Take the pill after the meal.", "Take the pill before the meal.", "no_dropped_negation"),
        ("The bridge opened in 1935.", "The bridge opened in 1932.", "no_changed_number"),
        ("It has no parking.", '{"parking": false}', None),
    ],
)
def test_a_flat_conflict_is_noticed(claim, context, signal):
    found, _ = signals(claim, context)
    assert [name for name in found if name.startswith("no_") and not found[name]] == ([signal] if signal else [])


def test_a_null_supports_nothing():
    assert signals("It has parking.", '{"parking": null, "name": "Spot"}')[1] is None


def test_a_filtered_answer_keeps_its_layout():
    answer = "Wrong one. Do this:\n\n- Wrong two.\n- Boil it. Wrong three. Wait.\n\nEnjoy."
    claims = [
        {"field": None, "text": text, **span._asdict(), "decision": "escalate" if "Wrong" in text else "answer"}
        for span, text in zip(split_sentences(answer), sentences(answer), strict=True)
    ]
    kept = [claim for claim in claims if claim["decision"] == "answer"]
    assert KINDS["long_answer"].keep(answer, kept) == "Do this:\n\n- Boil it. Wait.\n\nEnjoy."


@pytest.mark.parametrize(
    ("sentence", "hedged"),
    [
        ("The shop is in York.", "It is likely that the shop is in York."),
        ("York has a shop.", "It is likely that York has a shop."),
        ("However, it is shut.", "However, it is likely that it is shut."),
        ("Price: 5", "Price: 5 (It is likely that this is right.)"),
    ],
)
def test_a_sentence_is_hedged_grammatically(sentence, hedged):
    assert hedge_sentence("It is likely that {claim}.", sentence) == hedged


@pytest.mark.parametrize(
    ("claim", "conflict"),
    [
        ("Episodes of the show are now 93 minutes long, because of the strikes.", "no_changed_number"),
        ("Episodes of the show are now 90 minutes long, because of the strikes.", None),
        ("Fans are not given additional footage in new episodes.", "no_added_negation"),
        ("Fans are given additional footage in new episodes.", None),
    ],
)
def test_a_reworded_claim_conflicts_only_by_its_value_or_its_negation(claim, conflict):
    source = Source(
        "New episodes are 90 minutes long, giving fans additional footage. It is given because of the strikes."
    )
    signals = conflict_signals(*source.look_up(Words(claim)))
    assert [name for name, value in signals.items() if not value] == ([conflict] if conflict else [])
