"""Recognises replies that decline to answer, in the major languages."""

import re

from calibrant.values.numerals import ENGLISH

MAX_CHARS = 3000  # a longer reply has something to say
# What may lead up to a refusal: "Sorry", "Unfortunately", "As an AI,".
APOLOGY = (
    r"(?:i['’]?m |i am )?(?:so |very |really )?sorry|i apologi[sz]e|(?:my )?apologies|unfortunately"
    r"|i['’]?m afraid(?: that)?"
    r"|as an? (?:ai|artificial intelligence|(?:large )?language model)[\w -]{0,40},"
    r"|lo siento|lamentablemente|(?:je suis )?désolée?|malheureusement|es tut mir leid|tut mir leid"
    r"|leider|entschuldigung"
    r"|desculpe|sinto muito|infelizmente|mi dispiace|purtroppo|het spijt me|helaas|извините|простите|к сожалению"
    r"|(?:很|非常)?抱歉|对不起|對不起|不好意思|作为[^，。]{0,15}(?:AI|人工智能|模型|助手)|申し訳(?:ありません|ございません)が?|すみませんが?"
    r"|죄송(?:합니다만?|하지만)|عذرا|آسف|क्षमा करें|माफ़? (?:करें|कीजिए)|üzgünüm|(?:mohon )?maaf|przepraszam|niestety|xin lỗi"
)
BUT = r"but|however|pero|mais|aber|mas|ma|maar|но|однако|ale|ama|tapi|但是?|不过"
# The refusal itself: "I don't know", "I cannot answer", "I am not sure".
DECLINING = (
    r"i(?: really)? (?:do(?: not|n['’]?t) (?:know"
    r"|have (?:enough|access|that|this|any|the|sufficient|information|real|personal))"
    r"|(?:cannot|can not|can['’]?t|won['’]?t|will not|could(?: not|n['’]t)) (?:\w+ly )?"
    r"(?:answer|help(?: you)? with|help(?=\W*$)|assist|provide|determine|say|find|tell|comply|fulfill?"
    r"|verify|predict|give|access|calculate|compute|confirm|identify|locate)"
    r"|have no (?:idea|clue|information|way|access|data)|(?:would )?need (?:more|additional|further)|must decline)\b"
    r"|i(?:['’]?m| am| was) (?:not able|unable|not sure|not certain)\b"
    r"|(?:no idea|no clue|not sure|(?:do not|don['’]t) know|idk|dunno)(?=\W*$)"
    r"|no (?:lo )?sé\b|no (?:puedo|tengo (?:suficiente )?(?:información|acceso)|estoy segur)"
    r"|je ne (?:sais|peux|suis) pas\b|je n['’]ai pas (?:accès|d['’]information|assez)"
    r"|(?:das |dazu |dabei )?(?:ich )?(?:wei(?:ß|ss)|kann)\b[\w ]{0,40} nicht\b|ich habe keine|keine ahnung"
    r"|(?:eu )?não (?:sei|posso|tenho|consigo)\b|non (?:lo )?so\b|non (?:posso|sono in grado)\b"
    r"|(?:dat )?(?:ik )?(?:weet|kan)\b[\w ]{0,30} niet\b|(?:я )?не (?:знаю|могу)\b|у меня нет\b"
    r"|(?:这个问题)?我(?:目前|暂时|也)?(?:不知道|不清楚|不确定|[无無]法|不能|没有[^，。]{0,8}信息)|不知道|[无無]法(?:回答|确定|提供)"
    r"|[^。\n]{0,20}(?:[わ分]かりません|(?:お答え|回答|お手伝い)(?:すること[はが])?(?:できません|いたしかねます))|知りません"
    r"|[^.\n]{0,20}(?:모르겠|모릅니다|(?:답변|대답|도와)[^.\n]{0,8}수 없)"
    r"|لا (?:أعرف|أعلم|أستطيع|يمكنني)|मुझे (?:नहीं पता|पता नहीं)|bilmiyorum"
    r"|saya tidak (?:tahu|bisa|dapat)|nie (?:wiem|mogę)|tôi không (?:biết|thể)"
)
SOURCE = (
    r"(?:documents?|documentation|contexts?|passages?|texts?|excerpts?|evidence|sources?|articles?|filings?|snippets?"
    r"|extracts?|information|search results|knowledge base|(?:provided|given|retrieved|supplied) \w+"
    r"|\w+ (?:provided|given|supplied))"
)
NOT = r"(?: not|n['’]?t|not)"
TELL = r"(?:contain|provide|include|mention|say|state|specify|give|offer|list|cover|address|indicate|disclose|answer)"
FIND_OUT = (
    r"(?:answer|determine|tell|say|know|calculate|compute|work out|find|conclude|infer|derive|assess|provide|give)"
)
# The same with no "I": "the document does not provide", "there is not enough information", "it cannot be determined".
SOURCE_IS_SILENT = re.compile(
    rf"(?i)\b{SOURCE}(?: (?:you|i|we|that|which|for|from|in|of|on|above|here)\b[\w'’ -]{{0,40}}?)? "
    rf"(?:(?:does|do|did){NOT} (?:\w+ly |seem to |appear to )?(?:{TELL}|have)"
    rf"|(?:is|are) (?:silent|insufficient|not (?:sufficient|enough))|lacks?|{TELL}s? no)\b"
    rf"|\b(?:none of the|nothing in the) {SOURCE}|\b(?:not|n['’]t) (?:enough|sufficient) (?:\w+ )?(?:{SOURCE}|details?)"
    r"|(?:^\W*|\bthere(?: is|['’]s| was| are) )(?:no|insufficient) (?:\w+ )?"
    r"(?:information|mention|data|details|documents?|results)"
    r"(?=\W*$| (?:on|about|regarding|of|to|that|in|for|is|was|were|available|provided|given|found)\b)"
    rf"|\b(?:unclear|not clear) from (?:the|this|these) {SOURCE}|\bi am an ai\b.* (?:do not|don['’]t|cannot|can['’]t)\b"
    rf"|(?:\b(?:not|n['’]t) possible|\bimpossible|^\W*unable|\b(?:am|['’]m|we are|is) unable)"
    rf" to (?:\w+ly )?{FIND_OUT}\b"
    rf"|\bcan{NOT} be (?:\w+ly )?(?:answered|determined|calculated|computed|inferred|derived)\b"
    r"(?! (?:by|using|without an?)\b)"
    rf"|(?:\bwe |^\W*)can{NOT} (?:\w+ly )?{FIND_OUT}\b"
    r"|(?:not|n['’]t) (?:\w+ly )?(?:mentioned|stated|specified|provided|given|available|included|found|disclosed)"
    rf" (?:anywhere )?(?:in|within|by) (?:the|this|these|your|any of the) (?:\w+ )?{SOURCE}"
    rf"|\b(?:information|answer) (?:is|was){NOT} (?:available|provided|given)\b"
    r"|\b(?:documento|contexto?|texto|texte|document|contexte|dokument|kontext|text|testo|contesto|tekst)(?: \w+)? "
    r"(?:no (?:contiene|menciona|proporciona)|não (?:contém|menciona|fornece)|ne (?:contient|mentionne|précise) pas"
    r"|enthält keine|non (?:contiene|menziona|fornisce)|bevat geen)"
)
# Such a question is answered by saying that the source is silent.
ASKS_WHAT_IS_SAID = re.compile(rf"(?i)^\W*(?:does|do|did|is|are)\b.*\b(?:{TELL}|mentioned|stated)\b")
# Up to three apologies in a row, each perhaps followed by "but".
EXCUSE = re.compile(rf"(?i)[\W_]*(?:(?:{APOLOGY})[\W_]*(?:(?:{BUT})\b\W*|[但不][是过]?)?){{1,3}}")
# A preamble such as "Based on the passages,".
PREAMBLE = r"(?:(?:based on|from|given|with|without|according to|after|having|therefore|thus|so)\b[^,]{0,120}, )?"
DECLINES = re.compile(rf"(?i)[\W_]*{PREAMBLE}(?:{DECLINING})")
MAY_DECLINE = re.compile(  # one quick test that spares most answers the others
    r"(?i)\b(?:no|not|cannot|unable|idk|dunno|impossible|insufficient|lacks?|silent|unclear|nothing|none|need|decline|sorry"
    r"|nicht|keine|non|niet|geen|pas|nie|tidak|bilmiyorum)\b|n['’]?t\b|[^\x00-\x7f’]"
)
# A sentence, or a clause that starts with "but" or "however".
CLAUSE_BREAK = re.compile(
    rf"(?i)(?<=[.!?。])\s+|\n+|(?<=;) |(?<=,) (?=(?:{BUT}|although|though|only that)\b)|[，。](?=但|不过)"
)
CONTRAST = re.compile(rf"(?i)\W*(?:(?:{BUT}|although|though)\b|但是?|不过)")
# What gives no answer, whatever it names: where to look, what it would take to answer, or what the source has instead.
REFERRAL = re.compile(
    r"(?i)(?:\byou(?: \w+| ?['’]\w+){1,3}|\bplease|^\W*(?:however,? )?) ?"
    r"(?:check|consult|contact|refer to|visit|search|try|look|ask|provide|share|need)\b"
    r"|\b(?:i|we)(?: would|['’]d| will| also)? (?:recommend|suggest|need|require)\b|\bformula\b"
    r"|\b(?:needed|required|necessary|calculated|computed) (?:to|for|by|as|using)\b(?! \W?\d)"
    r"|\b(?:typically|usually|normally) (?:be )?(?:found|reported|listed|included)\b"
    rf"|^\W*(?:\w+, )?(?:(?:the |this |these )?(?:\w+ )?{SOURCE}(?: \w+)?|it|they) (?:(?:is|are) )?"
    r"(?:only|mainly|primarily|merely|instead|focus|discuss|cover|pertain|relate|describe|about|consist)"
    r"|\b(?:passage|document) \d+ (?:only|discuss|describ|explain|provid|focus)"
)
OFFER = re.compile(
    r"(?i)\b(?:you|please|let me know|feel free|(?:happy|glad) to|i can help|question|thanks?|measures)\b"
)
ASKS_FOR_MORE = re.compile(r"(?i)\b(?:if you|could you|can you|please)(?: \w+){0,2} (?:provide|share|give|clarify)\b")
IT_DOES_NOT = re.compile(r"(?i)\b(?:it|they)(?= do(?:es)?(?: not|n['’]t) )")
WHILE = re.compile(r"(?i)^\W*(?:while|although|though|even though)\b[^,]*,")  # what follows the comma is the point
# An answer has a number or a name that the question lacks, or is a bare yes or no.
FACT = re.compile(r"\d[\d,.]*\d|\d|(?<=[a-z,] )[A-Z][a-z]+|^\W*(?i:yes|no)\b(?=[,.!]|$)|^[A-Z]\w*(?=\W*$)")
MAX_PLAIN_ANSWER_WORDS = 8
MAX_ASIDE_WORDS = 40  # a reply that tells more than this has given an answer of some kind
# A text that starts with three capitalised words is a title: "I Don't Know Why" is a song.
TITLE_CASE = re.compile(r"\W*(?:[A-Z][\w'’]*[a-z] |I ){3}\S")


def is_refusal(answer: str, question: str = "") -> bool:
    """Return whether the text declines to answer: some clause of it says so, and no other gives an answer."""
    if len(answer) > MAX_CHARS or not MAY_DECLINE.search(answer):
        return False
    clauses = [clause for clause in CLAUSE_BREAK.split(answer) if clause.strip()]
    if re.search(rf"(?i)\b{SOURCE}\b", answer):  # so "it does not say" is about the source
        clauses = [IT_DOES_NOT.sub("the text", clause) for clause in clauses]
    declining = [_declines(clause, question) for clause in clauses]
    is_sorry = any(map(EXCUSE.match, clauses)) and any(map(ASKS_FOR_MORE.search, clauses))
    if not (any(declining) or is_sorry):
        return False
    others = [clause for clause, declines in zip(clauses, declining, strict=True) if not declines]
    others = [clause for clause in others if not (REFERRAL.search(clause) or EXCUSE.fullmatch(clause))]
    told = sum(len(clause.split()) for clause in others if not re.search(rf"(?i)\b(?:{SOURCE}|you)\b", clause))
    return told <= MAX_ASIDE_WORDS and not any(_gives_an_answer(clause, question) for clause in others)


def _declines(clause: str, question: str) -> bool:
    if concession := WHILE.match(clause):
        clause = clause[concession.end() :]
    start = contrast.end() if (contrast := CONTRAST.match(clause)) else 0
    excuse = EXCUSE.match(clause, start)
    if DECLINES.match(clause, excuse.end() if excuse else start):
        return not TITLE_CASE.match(clause)
    silence = SOURCE_IS_SILENT.search(clause[start:])
    if not silence or ASKS_WHAT_IS_SAID.match(question):
        return False
    # "It was $8 million, and the text does not say more" has answered already.
    before = clause[start : start + silence.start()]
    return not (re.search(r"(?:, and|[;(]) ?(?:\w+ )?$|^\W*(?i:yes|no),", before) and _has_a_fact(before, question))


def _gives_an_answer(clause: str, question: str) -> bool:
    is_contrast = bool(CONTRAST.match(clause))
    # In another language, advice cannot be told from an answer, so only a "but" counts there.
    if not ENGLISH.search(clause) and " " in clause.strip():
        return is_contrast
    if _has_a_fact(clause, question):
        return True
    is_plain = is_contrast or len(clause.split()) <= MAX_PLAIN_ANSWER_WORDS
    return is_plain and not OFFER.search(clause) and not re.search(rf"(?i)\b{SOURCE}(?: is| are|\W*$)|[:?]$", clause)


def _has_a_fact(text: str, question: str) -> bool:
    asked = question.lower()
    return any(fact.lower() not in asked or fact.lower() in ("yes", "no") for fact in FACT.findall(text))
