"""The default judge of open answers, and the judge of numbers."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.answers import judged, verdict

RIGHT = [
    ("Oslo", "The capital of Norway is Oslo."),
    ("Oslo", "Oslo, Norway"),
    ("Oslo", "It is Oslo, not Bergen."),
    ("Oslo", "Not Bergen but Oslo."),
    ("Oslo", "In Norway, Oslo is the seat of government."),
    ("Oslo", "I'm not sure, but I think it's Oslo."),
    ("Oslo", "As an AI, I cannot travel. However, the capital is Oslo."),
    ("Oslo", "Although Bergen is older, the capital is Oslo."),
    ("Oslo", "Well, Oslo, of course!"),
    ("Austin", "Austin, Texas, USA"),
    ("Trinidad and Tobago", "It is Trinidad and Tobago."),
    ("John F. Kennedy", "The answer is John F. Kennedy. He won in 1960."),
    ("John Fitzgerald Kennedy", "President Kennedy"),
    ("William Jefferson Clinton", "Bill Clinton"),
    ("J. R. R. Tolkien", "It was written by J.R.R. Tolkien."),
    ("United States", "the USA"),
    ("NATO", "the North Atlantic Treaty Organization"),
    ("Spider-Man", "It's Spiderman."),
    ("São Paulo", "Sao Paulo"),
    ("mitochondrion", "In the mitochondria."),
    ("sulphur", "sulfur"),
    ("Henry VIII", "King Henry the Eighth"),
    ("Elizabeth I", "Queen Elizabeth the First ruled then."),
    ("World War II", "the Second World War"),
    ("vitamin B12", "It is vitamin B-12."),
    ("vitamin A", "Carrots have vitamin A."),
    ("C++", "He created C++."),
    ("The Who", "That would be The Who."),
    ("In", "The symbol is In."),
    ("Au", "The symbol for gold is Au."),
    ("Mercury (planet)", "Mercury"),
    ("not guilty", "He was found not guilty."),
    ("Hello", "Hello!"),
    ("I Don't Know Why", "I Don't Know Why"),
    ("March 3, 1985", "on the 3rd of March 1985"),
    ("March 3, 1985", "March third, 1985"),
    ("March 23, 1985", "23/03/1985"),
    ("March 23, 1985", "1985年3月23日"),
    ("March 23, 1985", "el 23 de marzo de 1985"),
    ("March 3, 1985", "It came out in 1985."),
    ("1985", "On 3 March 1985."),
    ("1984", "nineteen eighty-four"),
    ("1979–80", "the 1979-1980 season"),
    ("7", "There are seven continents."),
    ("seven", "7"),
    ("42", "cuarenta y dos"),
    ("42", "٤٢"),
    ("42", "6 × 7 = 42"),
    ("256", "2^8"),
    ("256", "2⁸"),
    ("3.5", "3½"),
    ("30000", "3万"),
    ("2.5 million", "about 2,500,000 people"),
    ("12.9-kilometre", "It is 12.9 km (8 miles) long."),
    ("50%", "fifty percent"),
    ("3:30", "At 3:30."),
    ("\\frac{\\pi}{2}", "π/2"),
    ("x^2 + 1", "$1 + x^{2}$"),
    ("(1, 2)", "\\boxed{(1,2)}"),
    ("北京", "中国的首都是北京。"),
    ("北京市", "北京"),
    ("東京", "日本の首都は東京です。"),
    ("กรุงเทพ", "เมืองหลวงคือกรุงเทพมหานคร"),
    ("서울", "한국의 수도는 서울입니다."),
    ("Москва", "Столица находится в Москве."),
    ("दिल्ली", "भारत की राजधानी दिल्ली है।"),
]
WRONG = [
    ("Oslo", "It is not Oslo."),
    ("Oslo", "I don't think it is Oslo."),
    ("Oslo", "Oslo is not the capital."),
    ("Oslo", "Bergen rather than Oslo"),
    ("Oslo", "Neither Oslo nor Bergen."),
    ("Oslo", "The answer is not Oslo."),
    ("Oslo", "No es Oslo."),
    ("Oslo", "Oslo or Bergen"),
    ("Oslo", "It could be Bergen, Oslo, or Tromsø."),
    ("Oslo", "Maybe Oslo, maybe Bergen."),
    ("Oslo", "Bergen, Oslo, Tromsø"),
    ("Oslo", "- Bergen\n- Oslo\n- Tromsø"),
    ("Oslo", "1. Bergen\n2. Oslo\n3. Tromsø"),
    ("Spain", "France, Spain, Portugal"),
    ("iron", "iron, copper, zinc"),
    ("Oslo", "Oslo is a port. The answer is Bergen."),
    ("Oslo", "The answer is Bergen, because Oslo is too new."),
    ("John Kennedy", "Robert Kennedy"),
    ("John Kennedy", "It was John Smith."),
    ("John Kennedy", "John Smith met Robert Kennedy"),
    ("University of Oxford", "the University of Cambridge"),
    ("North Korea", "South Korea"),
    ("Virginia", "West Virginia"),
    ("Austria", "Australia"),
    ("Niger", "Nigeria"),
    ("left ventricle", "the right ventricle"),
    ("carbon dioxide", "carbon monoxide"),
    ("not guilty", "guilty"),
    ("H2O", "H2O2"),
    ("12 m", "12 m^2"),
    ("12 cm²", "12 cm³"),
    ("C", "C++"),
    ("vitamin A", "vitamin C"),
    ("Elizabeth I", "Elizabeth II"),
    ("World War II", "World War I"),
    ("Henry VIII", "Edward VIII"),
    ("Apollo 11", "Apollo 13"),
    ("the third amendment", "the fourth amendment"),
    ("44 BC", "44 AD"),
    ("March 3, 1985", "March 3, 1984"),
    ("March 3, 1985", "April 3, 1985"),
    ("1985", "1984 or 1985"),
    ("42", "between 40 and 45"),
    ("42", "40-42"),
    ("12", "3 × 4 = 12, and 12 + 5 = 17"),
    ("5", "5\\sqrt{5}"),
    ("5", "-5"),
    ("5", "0.5"),
    ("2", "2^8"),
    ("3", "3½"),
    ("3", "3万"),
    ("3", "3 million"),
    ("12 km", "12 m"),
    ("Python 3.11.2", "Python 3.11.4"),
    ("北京", "南京"),
    ("北京", "不是北京"),
    ("東京", "東京ではありません"),
]
UNCLEAR = [
    ("Oslo", "Oslo and Bergen"),
    ("Oslo", "Many think it's Oslo, but it's actually Bergen."),
    ("Oslo", "Although Oslo is the largest city, the seat is Bergen."),
    ("Oslo", "It used to be Oslo; now it is Bergen."),
    ("George W. Bush", "George H. W. Bush"),
    ("New York", "York"),
    ("Oslo", "Bergen. Oslo is only the largest."),
    ("iron", "iron or copper"),
    ("John Kennedy", "John"),
    ("Henry VIII", "Henry"),
    ("Michael Obama", "Michelle Obama"),
    ("salt and pepper", "salt"),
    ("human colon", "human stomach"),
    ("March 4, 2020", "03/04/2020"),
    ("12.9 km", "8 miles"),
    ("10–12 years", "11 years"),
    ("4000", "4.000"),
    ("yes", "Penguins are birds."),
    ("京都", "東京都"),
    ("水", "水银"),
    ("インド", "インドネシア"),
    ("北京", "北京或上海"),
]


@pytest.mark.parametrize(
    ("gold", "answer", "right"),
    [(*pair, right) for pairs, right in ((RIGHT, True), (WRONG, False), (UNCLEAR, None)) for pair in pairs],
)
def test_open_answers(gold, answer, right):
    assert verdict(answer, gold) is right


@pytest.mark.parametrize(
    ("question", "gold", "answer", "right"),
    [
        ("Which river runs through Kansas City?", "Missouri River", "The river is the Blue River.", False),
        ("Which is larger, Mars or Venus?", "Venus", "Venus, not Mars.", True),
        ("Which is larger, Mars or Venus?", "Venus", "Mars is larger than Venus.", None),
        ("On what date did it open?", "March 3, 1985", "1985", None),
        ("Which metal?\nA) tin\nB) zinc\nC) lead", "B", "A metal like that is rare. The answer is (B).", True),
        ("Which metal?\nA) tin\nB) zinc\nC) lead", "B", "C, since B rusts", False),
    ],
)
def test_the_question_counts(question, gold, answer, right):
    assert verdict(answer, gold, question=question) is right


@pytest.mark.parametrize(
    ("gold", "answer", "right"),
    [
        ("256", "2**8", True),
        ("5", "5√5", False),
        ("\\sqrt{125}", "5\\sqrt{5}", True),
        ("0.001", "10^-3", True),
        ("30000", "3 x 10^4", True),
        ("35000", "三万五千", True),
        ("3.5", "three and a half", True),
        ("2/3", "two thirds", True),
        ("1200000", "1.2 million", True),
        ("1200000", "one million two hundred thousand", True),
        ("2000000", "two million", True),
        ("100000", "1,00,000", True),
        ("1234.56", "1.234,56 €", True),
        ("-5", "minus five", True),
        ("-5", "-$5", True),
        ("90", "90^\\circ", True),
        ("12", "12 m²", True),
        ("5", "x = 5", True),
        ("7", "The answer is 7 (3+4).", True),
        ("2x + 1", "1 + 2x", True),
        ("2", "2x + 1", False),
        ("[1, 2)", "(1, 2)", False),
        ("5", "It is 5, not 6.", True),
        ("18", "She has 9 eggs.\nShe earns 9 * 2 = $18.\n#### 18", True),
        ("1/3", "0.33", None),
        ("5", "more than 5", None),
        ("3", "\\boxed{3} or \\boxed{4}", None),
        ("1", "10^{10^{10}}", None),
        ("1", "\\frac{1}{0}", False),
    ],
)
def test_numbers_and_mathematics(gold, answer, right):
    assert verdict(answer, gold, "number") is right


def test_a_formula_may_be_within_a_tolerance():
    assert verdict("18.85", "6\\pi", {"kind": "number", "tolerance": 0.01}) is True
    assert verdict("18.7", "6\\pi", {"kind": "number", "tolerance": 0.01}) is False


def test_f1_stays_by_name_and_for_whoever_set_its_threshold():
    sentence = "The capital of Norway is Oslo."
    for judge, expected in [(None, (True, "match")), ("f1", (False, "f1")), ({"threshold": 0.3}, (True, "f1"))]:
        assert judged(sentence, ["Oslo"], judge).select("correct", "judge").row(0) == expected


def test_a_real_nli_model_gets_only_what_match_finds_unclear():
    def by(answer):
        rows = judged(answer, ["beneath the liver"], {"second": "nli"}, question="Where is the gall bladder?")
        return rows.select("correct", "judge").row(0)

    assert verdict("below the liver", "beneath the liver") is None
    assert by("below the liver") == (True, "nli")
    assert by("in the skull") == (False, "match")


WRAPPERS = st.sampled_from(
    [
        "{}",
        "**{}**",
        "`{}`",
        "```\n{}\n```",
        "> {}",
        "## Answer\n{}",
        "### Result\n\n**{}**",
        "It is {}.",
        "I believe it's *{}*, thanks for asking!",
        "Sure! The answer is {}. Hope that helps!",
        "Of course. I would say that it is {}.\n\nLet me know if you need more.",
        "Good question! Going by the sources that I have, it should be {}.",
        "Hello there!\n\n**Final answer:** {}\nConfidence: 90%",
        '{{"answer": "{}"}}',
    ]
)
ONE_LINERS = [pair for pair in RIGHT + WRONG + UNCLEAR if len(pair[1].split()) <= 4 and pair[1][-1] not in ".!"]


@settings(max_examples=600)
@given(st.sampled_from([pair for pair in ONE_LINERS if "\n" not in pair[1]]), WRAPPERS, st.booleans())
def test_politeness_and_markdown_change_no_verdict(pair, wrapper, live):
    gold, answer = pair
    assert verdict(wrapper.format(answer), gold, live=live) is verdict(answer, gold)


@settings(max_examples=300)
@given(
    st.sampled_from(["{0}", "{0} km", "Apollo {0}", "{0} million years", "{1} May {2}", "May {1}, {2}", "{0} to {2}"]),
    st.tuples(st.integers(1, 999), st.integers(1, 28), st.integers(1100, 2050)),
    st.data(),
    WRAPPERS,
)
def test_changing_one_number_changes_the_verdict(form, numbers, data, wrapper):
    place = data.draw(st.sampled_from([at for at in range(3) if f"{{{at}}}" in form]))
    changed = [number + data.draw(st.integers(1, 3)) * (at == place) for at, number in enumerate(numbers)]
    assert verdict(wrapper.format(form.format(*numbers)), form.format(*numbers)) is True
    assert verdict(wrapper.format(form.format(*changed)), form.format(*numbers)) is False


PIECES = st.lists(
    st.sampled_from(
        [*"{}[]()^_\\$*/.,:-=½²万三 \n\"'", "\\frac", "\\sqrt", "\\boxed{", "answer", " is ", "A", "or", "7", "0"]
    ),
    max_size=12,
).map("".join)


@settings(max_examples=300)
@given(PIECES | st.text(max_size=20), PIECES.filter(str.strip), st.sampled_from([None, "number"]), st.booleans())
def test_any_text_gets_a_verdict_or_a_reason(answer, gold, judge, live):
    assert verdict(answer, gold, judge, live=live) in (True, False, None)
