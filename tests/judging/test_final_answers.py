"""The reader of final answers, on live and recorded replies alike."""

import polars as pl
import pytest

from calibrant.judging.final_answer import read_final_answer
from calibrant.judging.labels import read_label
from support.answers import judged
from support.data import shared

METALS = {"kind": "multiple_choice", "labels": [*"ABCDEFGHIJ"], "options": ["tin", "zinc", "lead", *"4567890"]}
both_ways = pytest.mark.parametrize("live", [False, True], ids=["recorded", "live"])
TRACE = "Okay, so I need the capital of Norway. Maybe Bergen? Wait, no. The answer is Oslo. But wait, let me check"


def read(text, **fields):
    return judged(text, None, **fields).select("answer", "status").row(0)


@both_ways
@pytest.mark.parametrize(
    "reply",
    [
        "Certainly! Here is the answer:\n\nOslo",
        "I'd be happy to help.\nOslo\n\nLet me know if you need anything else!",
        "# The capital of Norway\nOslo",
        "```text\nOslo\n```",
        "## Final Answer\n\n**Oslo**",
        "Answer: Bergen\nNo, that is the port.\nAnswer: Oslo",
        "\\boxed{Bergen} was the old one, so the answer is Oslo.",
        "The answer is Bergen. Or rather: <answer>Oslo</answer>",
        "The final answer is $\\boxed{\\text{Oslo}}$.",
        "The answer is: **Oslo**. It lies on a fjord.",
        "**The answer is Oslo.**",
        "<answer>The answer is Oslo</answer>",
        '{"final_answer": "Oslo", "reasoning": "Some say the answer is Bergen."}',
        "{'answer': 'Oslo'}",
        '{"answer": "\\u004fslo"}',
        "Oslo (confidence: 0.9)",
        "Confidence: high\nOslo",
        "Answer and Confidence (0-100): Oslo, 90%",
        "Oslo\n\nQuestion: And of Sweden?\nAnswer: Stockholm",
        "Bergen?</think>Oslo",
        "[THINK]Bergen?[/THINK]Oslo",
        "<|channel|>analysis<|message|>Bergen?<|end|><|start|>assistant<|channel|>final<|message|>Oslo<|return|>",
        "analysisWe need a city.assistantfinalOslo",
        "Bergen es un puerto. La respuesta es Oslo.",
        "Bergen est un port. Réponse : Oslo",
        "Bergen ist ein Hafen. Die Antwort lautet Oslo.",
        "Берген не столица.\nОтвет: Oslo",
        "卑尔根是港口。答案是Oslo。",
        "答えはOsloです。",
        "정답은 Oslo입니다.",
    ],
)
def test_the_last_explicit_answer_wins_and_its_wrapping_goes(reply, live):
    assert read(reply, live=live) == ("Oslo", "ok")


@both_ways
@pytest.mark.parametrize(
    "reply",
    [
        "Refunds take five days. The answer is based on our policy.",
        "It takes three steps, which are these:\n- pack\n- send",
        "**Oslo** lies on a fjord, and **Bergen** on the coast.",
        "Hello, Dolly!",
    ],
)
def test_prose_without_a_marked_answer_stays_whole(reply, live):
    assert read(reply, live=live) == (reply, "ok")


def test_a_phrase_that_was_asked_for_comes_before_its_comment():
    reply = "Oslo\nIt has been the capital since Bergen lost that place"
    assert read(reply, live=True) == read(reply, live=True, status="truncated") == ("Oslo", "ok")
    assert read(reply) == (reply, "ok")


@both_ways
@pytest.mark.parametrize(
    "reply",
    [
        "",
        " \n",
        "\u200b",
        "...",
        "Answer:",
        "<answer></answer>",
        '{"answer": null}',
        "```\n```",
        "<think>Oslo</think>",
        "Sure, I can help with that!",
    ],
)
def test_a_blank_is_no_answer(reply, live):
    assert read(reply, live=live) == (None, "unreadable")


@both_ways
@pytest.mark.parametrize(
    "reply", [f"<think>{TRACE}", TRACE, "Hmm, the user wants a capital. It may be Oslo, or", "Let me see.\n<think>Oslo"]
)
def test_reasoning_that_breaks_off_is_never_graded(reply, live):
    assert read(reply, live=live) == (None, "truncated")


@pytest.mark.parametrize(
    "reply", ["Norway is a kingdom.\nThe answer is Oslo.\nBut first we", "Oslo\nWait, that may", "Answer: Os"]
)
def test_a_reply_that_ran_into_its_limit_must_have_answered_first(reply):
    assert read(reply, live=True, status="truncated") == (None, "truncated")


@both_ways
def test_an_answer_that_is_taken_back_is_none(live):
    assert read("The answer is Bergen. Wait, that is wrong.", live=live) == (None, "unreadable")


@both_ways
@pytest.mark.parametrize(
    "reply",
    [
        "I'm sorry, but I couldn't find any information about that.",
        "As an AI model, I don't have access to that. However, you can check an atlas.",
        "Answer: I don't know",
        "Lo siento, no puedo ayudar con eso.",
        "No lo sé.",
        "Désolé, je ne sais pas.",
        "Es tut mir leid, aber das weiß ich nicht.",
        "Desculpe, não sei.",
        "Mi dispiace, non lo so.",
        "Извините, я не могу ответить.",
        "抱歉，我无法回答这个问题。",
        "我不知道",
        "申し訳ありませんが、お答えできません。",
        "わかりません。",
        "죄송하지만 잘 모르겠습니다.",
        "لا أعرف",
    ],
)
def test_a_refusal_is_neither_right_nor_wrong(reply, live):
    assert judged(reply, ["Oslo"], live=live).select("status", "correct").row(0) == ("refused", None)


@both_ways
@pytest.mark.parametrize(
    ("reply", "label"),
    [
        ("B) zinc", "B"),
        ("It must be zinc.", "B"),
        ("Not A, but B.", "B"),
        ("Option A is too soft, so B is correct.", "B"),
        ("The correct option is (B), as A melts.", "B"),
        ("With F = m a and E = h f, I choose B.", "B"),
        ("The answer is B because C is toxic.", "B"),
        ("Answer: A", "A"),
        ("The answer is A because it melts.", "A"),
        ("Answer: A metal such as zinc", "B"),
        ("La respuesta correcta es la opción B.", "B"),
        ("故选B", "B"),
        ("So E = mc^2 holds.", None),
        ("It takes 31 J to melt.", None),
        ("It is rich in vitamin C", None),
        ("The charge is $C = Q/V$", None),
        ("A. too soft\nB. fine\nC. toxic", None),
        ("Answer: B, C", None),
        ("B. lead", None),
        ("Option A is wrong.", None),
    ],
)
def test_options(reply, label, live):
    row = judged(reply, ["B"], live=live, **METALS).row(0, named=True)
    assert (row["answer"] if row["status"] == "ok" else None) == label
    assert row["correct"] is (label and label == "B")


@pytest.mark.parametrize(
    ("text", "labels", "label"),
    [
        ("I would rate it 4 out of 5.", "12345", "4"),
        ("Rating: 2/5, for 3 reasons", "12345", "2"),
        ("3 or 4", "12345", None),
        ("This is a bug, not billing.", ["billing", "bug"], "bug"),
        ("Oui, bien sûr.", ["True", "False"], "True"),
        ("不是。", ["True", "False"], "False"),
        ("The statement is false.", ["True", "False"], "False"),
        ("No one knows.", ["True", "False"], None),
    ],
)
def test_ratings_classes_and_truths(text, labels, label):
    assert read_label(text, labels) == label


def test_real_traces_are_read_as_their_source_read_them_and_none_that_is_cut_off():
    traces = pl.read_parquet(shared("reasoning/mmlu__r1-distill-70b.parquet"))
    finished = traces.filter("finished").select("response", "answer").rows()
    agreed = [read_label(read_final_answer(text).text or "", "ABCD") == answer for text, answer in finished]
    assert sum(agreed) >= 0.98 * len(finished)
    for text in traces.remove("finished")["response"]:
        assert read_final_answer(text).status == "truncated"
        assert read_final_answer(text.removeprefix("<think>")).status == "truncated"


RATIO = "What is Amcor's quick ratio for 2022?"


@pytest.mark.parametrize(
    "reply",
    [
        "The document does not provide enough information to calculate the quick ratio for Amcor for 2022.",
        "The information provided does not include the balance sheet. It only shows cash flows for 2021 and 2020.",
        "To calculate the quick ratio, we need current assets. Unfortunately, the filing does not list them.",
        "Great question. I looked through the filing. It does not mention a quick ratio.",
        "Sorry, I could not find that in our knowledge base. Please contact support at 555-0100.",
        "No relevant documents were found.",
        "Das Dokument enthält keine Angaben dazu.",
    ],
)
def test_a_reply_that_says_that_its_source_is_silent_declines(reply):
    for kind in ("short_answer", "long_answer"):
        assert judged(reply, ["0.69"], question=RATIO, kind=kind).select("status", "correct").row(0) == (
            "refused",
            None,
        )


@pytest.mark.parametrize(
    "reply",
    [
        "The document does not give the exact figure. It was near 0.69.",
        "The ratio was 0.69. The document does not provide the breakdown.",
        "Although the filing does not state the ratio, it works out to 0.69.",
        "The ratio is not provided in the document; it can be calculated as 0.69.",
        "The document does not say explicitly. The roof is made of copper.",
        "The material does not contain lead.",
        "It is impossible to divide by zero.",
    ],
)
def test_a_caveat_beside_an_answer_does_not_decline(reply):
    assert judged(reply, ["0.69"], question=RATIO)["status"].item() == "ok"


def test_declining_is_right_where_the_gold_declines_too():
    assert judged("The text does not say.", ["Not mentioned in the passage."])["correct"].item() is True
