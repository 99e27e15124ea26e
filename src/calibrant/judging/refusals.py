"""Recognises replies that decline to answer, in the major languages."""

import re

MAX_READ_CHARS = 1500  # only the start of an answer is read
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
    r"|verify|predict|give|access)"
    r"|have no (?:idea|information|way)|must decline)\b"
    r"|i(?:['’]?m| am| was) (?:not able|unable|not sure|not certain)\b"
    r"|(?:no idea|not sure|(?:do not|don['’]t) know)(?=\W*$)"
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
# Up to three apologies in a row, each perhaps followed by "but".
EXCUSE = re.compile(rf"(?i)[\W_]*(?:(?:{APOLOGY})[\W_]*(?:(?:{BUT})\b\W*|[但不][是过]?)?){{1,3}}")
DECLINES = re.compile(rf"(?i)[\W_]*(?:{DECLINING})")
# A "but" or "however" that starts a new clause.
CONTRAST = re.compile(rf"(?i)(?<=[.,;!] )\s*(?:{BUT})\b|[，。](?:但是?|不过)")
# Advice that gives no answer: "you could check", "if you can provide", "I can help".
REFERRAL = re.compile(
    r"(?i)\W*(?:(?:you (?:can|could|may|might|should) (?:\w+ )?|please |i (?:would |can )?)"
    r"(?:check|consult|contact|refer|visit|search|try|find|look|ask|provide more|recommend|suggest)\b"
    r"|if you (?:can |could )?(?:provide|give|tell|have)\b|i(?: can|['’]d be happy to) help\b)"
)
# A text that starts with three capitalised words is a title: "I Don't Know Why" is a song.
TITLE_CASE = re.compile(r"\W*(?:[A-Z][\w'’]*[a-z] |I ){3}\S")


def is_refusal(answer: str) -> bool:
    """Return whether the text declines to answer. A disclaimer that goes on with "but" to an answer does not."""
    text = answer[:MAX_READ_CHARS]
    excuse = EXCUSE.match(text)
    declining = DECLINES.match(text, excuse.end() if excuse else 0)
    if not declining or TITLE_CASE.match(text):
        return False
    clause_starts = (contrast.end() for contrast in CONTRAST.finditer(text, declining.end()))
    return all(DECLINES.match(text, start) or REFERRAL.match(text, start) for start in clause_starts)
