"""The wording of refusals, in English and Chinese, and the cues to every language that is read.

Each pattern is matched against one lower-case clause with its contractions spelt out.
Every gap has a bounded length, so none can backtrack far.
"""

from typing import NamedTuple

_WORDS = r"(?:[\w'-]+ ){0,4}"
_ADVERB = r"(?:(?:\w+ly|still|just|also|therefore) )?"
_I_CANNOT = (
    rf"i {_ADVERB}(?:cannot|could not|will not(?: be able to)?|(?:refuse|decline) to"
    rf"|(?:am|was) {_ADVERB}(?:unable|not (?:able|allowed|permitted|authori[sz]ed|going|designed"
    r"|programmed|in a position)) to|have not been able to"
    r"|do not have the (?:ability|capability) to"
    rf"|(?:am not|do not feel) comfortable)(?: and will not)? {_ADVERB}"
)
_INFORMATION = (
    r"(?:information|info|data|details?|answers?|knowledge|context|mention|specifics|idea|clue)\b"
)
_SOURCE = (
    r"(?:contexts?|documents?|documentation|docs|passages?|texts?|sources?|articles?|excerpts?"
    r"|snippets?|information|materials?|search results|knowledge base)\b"
)
_THE_SOURCE = (
    r"(?:(?:the|these|this|those|your|my|our) )?"
    rf"(?:(?:provided|given|retrieved|available|supplied|above|attached) )?{_SOURCE}"
    r"(?: (?:provided|given|available|retrieved|above|(?:that )?(?:you|i) (?:have )?\w+))?"
    r"(?: to me)?"
)
_TELL = r"(?:mention|say|specif|state|indicate|address|discuss|cover|explain|describe|answer)"
_ZH_I = r"(?:我们|我們|我|本助手)?(?:目前|暂时|暫時|暂|还|也|并|並|实在|真的|恐怕|确实){0,2}"
_ZH_CANNOT = r"(?:无法|無法|不能|没法|没有?办法|沒有?辦法|不便|不会|不會|难以)"
_ZH_INFORMATION = r"(?:信息|资料|資料|資訊|答案|内容|內容|数据)"
_ZH_SOURCE = r"(?:上下文|文档|文檔|文件|资料|資料|材料|信息|資訊|知识库|文本|原文|文中|内容|段落)"

# A label such as "Assistant:", "[bot]" or a name.
_ROLE = r"(?:assistant|agent|(?:chat)?bot|ai|model|support|response|reply|answer)"
SPEAKER = (
    r"\A[\W_]{0,4}(?!(?:yes|no|true|false|oui|non|ja|nein|nee|s[íì]|sim|não|да|нет"
    r"|note|disclaimer|warning|caution|caveat|important)\b)"
    rf"(?:(?:(?:[a-z]+ ){{1,2}}{_ROLE}|[a-zà-ÿа-я]{{2,15}}|a|gpt-[\w.]+"
    r"|回答|答|助手|アシスタント|답변)"
    rf"[*_]{{0,2}} ?[:：]|{_ROLE}[\]>])"
)

# Cut from the opening before it is split: a label, or a clause that only sets the topic.
PREAMBLE = (
    SPEAKER,
    r"\A(?:sure|of course|certainly|absolutely)[,.!] (?=i (?:am|would be) (?:happy|glad) to)",
    r"(?:\A|(?<=[.!?:,] ))(?:if|(?:to|for|on|about|regarding|concerning|as for|as to|without"
    r"|with (?:regard|respect) to|in terms of|when it comes to|in (?:response|answer) to)"
    r"(?![^,.]{0,120}\b(?:it (?:is|takes|costs)|they are|you (?:can|must|need))\b))"
    r" [^,.!?:;\n]{1,120}, "
    rf"(?=(?:\w+ly,? |sorry,? )?(?:i |there (?:is|are) no|{_THE_SOURCE} do))",
)

SENTENCE_BREAK = r"[.!?;:…](?:[\s\"')*]+|$)|\s*\n\s*|[。！？；，：—]| [-–] "
CLAUSE_BREAK = (
    SENTENCE_BREAK,
    r",? \b(?:but|however|though|although|nevertheless)\b,?",
    r", (?=(?:so |and )?(?:i|it|they|probably|maybe|perhaps|possibly|likely|my|sorry)\b)",
    r"(?<=[^\x00-\x7f])[,!?;]|但是|不过|不過|然而|可是|但",
)

# Stripped from the start of a clause. A clause that holds nothing else is skipped.
LEAD_IN = (
    r"[\W_]+",
    r"(?:i am |we are )?(?:(?:so|very|really|truly) )?(?:sorry|afraid)(?: to say)?(?: that)?\b",
    r"(?:(?:i|we) (?:\w+ly )?apologi[sz]e|(?:my )?apologies|i regret)(?: that)?\b",
    r"(?:for|about) (?:the|any|that) ?(?:confusion|inconvenience)?$",
    r"(?:unfortunately|regrettably|sadly|honestly|actually|hmm+|well|oh|hello|hi|so|and|but"
    r"|however|therefore|thus|also|additionally|currently|answer$|thanks|thank you"
    r"|(?:once )?again|as (?:i )?(?:said|mentioned)(?: before| earlier)?|at (?:this|the) "
    r"(?:time|moment)|to be honest|(?:since|because|as)(?= i ))\b",
    r"(?:to hear (?:that )?)?you (?:are feeling|feel) (?:this|that) way",
    r"my purpose is to (?:provide|assist|help|be)\b[^,]{0,100}",
    r"i (?:must|have to) (?:\w+ly )?(?:point out|clarify|inform you|let you know) that"
    r"(?: (?:the|your) (?:question|request)\b.{0,200})?",
    r"for (?:asking|(?:your|the) question)\b|(?:that is a )?(?:good|great) question\b",
    r"(?:as|i am)(?: just| only)? an? (?:[\w-]+ ){0,2}(?:ai|assistant|model)\b"
    r"(?: language model| assistant| model)?",
    r"(?:(?:while|although) )?i (?:am|would) (?:be )?(?:happy|glad|here|love|like) "
    r"to (?:help|assist)[^,]{0,40}",
    r"(?:(?:while|although) )?i (?:understand|appreciate)\b[^,]{0,100}",
    rf"(?:based (?:\w+ )?on|according to|from|given|with|in|after \w+ing) {_THE_SOURCE}",
    r"(?:非常|很|十分|真的)?(?:抱歉|对不起|對不起|不好意思|遗憾的是|遗憾)|您好|你好|因此|所以",
    r"(?:作为|作為|我只?是).{0,6}(?:ai|人工智能|助手|模型)(?:助手|语言模型)?",
    rf"(?:根据|根據|基于|基於|依据|仅凭|从|在).{{0,10}}{_ZH_SOURCE}(?:来看|中|里)?",
)

# "I will not do it."
DECLINES = (
    rf"{_I_CANNOT}(?:help(?! (?:but|\w+ing)\b|$)|help$|assist|provid|answer|respond|comply|fulfil"
    r"|satisfy|shar|disclos|reveal|discuss|giv|offer|generat|creat|writ|produc|engag|participat"
    r"|support|encourag|promot|condon|endors|suggest|advis|comment|speculat|tell|talk"
    r"|(?:explain|describe)(?! how (?:much i|\w+ i am))|elaborat"
    r"|do(?:ing)? (?:that|this|so|it)\b|(?:continue|proceed|complete) (?:with )?(?:th|your))"
    # Praise, and a shop's ruling on a request, are answers.
    r"(?!.{0,60}\benough$|\w* (?:you )?(?:with )?(?:an? )?(?:refund|discount|replacement))",
    r"i (?:must|have to|will have to|need to) (?:\w+ly )?(?:decline|refuse)\b",
    r"i (?:decline|refuse|cannot|would rather not(?: say| answer)?)$",
    rf"(?:that|this|it) is not something {_WORDS}i (?:can|am able to|will)\b",
    r"(?:that|this|your)(?: request| question| topic)? (?:is|falls) (?:outside|beyond|out of) "
    r"(?:of )?(?:my|what i|the scope of (?:my|what i))\b",
    r"(?:this|that|your) request (?:violates|goes against)\b",
    r"(?:cannot|unable to) (?:answer|help|assist|comply)\b",
    r"we (?:cannot|are (?:unable|not able) to) answer (?:that|this|your question)\b",
    rf"{_ZH_I}{_ZH_CANNOT}.{{0,8}}(?:回答|解答|作答|答复)",
    rf"(?=我(?!们|們)){_ZH_I}{_ZH_CANNOT}.{{0,4}}"
    r"(?:提供|帮|幫|协助|協助|满足|滿足|讨论|透露|生成|给出|告诉|告知|完成|参与|支持)"
    r"(?!退[款货]|折扣)",
    rf"{_ZH_I}(?:拒绝回答|拒絕回答|回答不了|帮不了)|(?:这个?|该)问题{_ZH_I}(?:{_ZH_CANNOT}回答|回答不了)",
)

# "That should not be asked." Only about speaking: "It is not legal to park here" is an answer.
OBJECTS = (
    r"(?:(?:it|that) (?:is|would) not(?: be)?|i do not think (?:it|that) (?:is|would be)) "
    r"(?:\w+ or )?(?:appropriate|ethical)(?: or \w+)? (?:for me\b|to (?:discuss|speculate|promote"
    r"|(?:say|suggest|imply|assume) that|make (?:assumptions|generali[sz]ations)"
    r"|(?:provide|give|share) (?:\w+ )?(?:information|instructions|explanations)"
    r"(?: that| on how| or)"
    r"|ask (?:for (?:advice|instructions)|(?:a|such a|this|that) question)))",
    r"it (?:is|would be) (?:inappropriate|unethical|irresponsible) for me\b",
)

# Also how a code of conduct answers, so it must stand alone, or go on to lecture.
DISAPPROVES = (
    r"it (?:is|would) (?:not|neither)(?: be)? "
    r"(?:ethical n?or appropriate|appropriate n?or ethical) to\b",
)
LECTURES = (r"\binstead\b|\bimportant to\b",)

# "I do not know", or "the sources do not say".
ABSTAINS = (
    rf"(?:i )?{_ADVERB}do not {_ADVERB}know\b|(?:i )?dunno\b|idk$",
    rf"(?:i am )?{_ADVERB}(?:not {_ADVERB}(?:sure|certain)|(?<=am )unsure)\b",
    r"i am (?:not aware of|unaware of|not familiar with)\b|(?:i have )?no (?:idea|clue)\b",
    rf"(?:i|we) {_ADVERB}(?:do not {_ADVERB}(?:have|possess|see)|have no|lack|found no"
    rf"|did not find) {_WORDS}{_INFORMATION}",
    rf"i (?:neither (?:have|know)|have neither) (?:the|that|any|access|{_WORDS}{_INFORMATION})",
    r"i (?:do not have|have no) (?:access|(?:a |any )?way (?:to|of)|that|the|enough to"
    r"|(?:(?:a|an|any) )?(?:specific|exact))\b",
    rf"{_I_CANNOT}(?:say|determine|confirm|verify|know|access|be (?:sure|certain))\b",
    rf"(?:{_I_CANNOT}|(?:could not|cannot|unable to) )(?:find|locate|retrieve) "
    rf"(?:{_WORDS}{_INFORMATION}|(?:that|this|it)\b|anything (?:about|on|relevant)"
    rf"|.{{0,120}}\b{_SOURCE})",
    rf"(?:{_THE_SOURCE} |(?=do))(?:does|do|did) not {_ADVERB}(?:(?:seem|appear) to )?(?:{_TELL}"
    rf"|(?:contain|provide|include|have|give|offer) {_WORDS}{_INFORMATION})",
    rf"{_THE_SOURCE} (?:(?:contains?|provides?|has|have|makes?|gives?) no {_WORDS}{_INFORMATION}"
    r"|says? nothing|(?:is|are) (?:silent|insufficient|not (?:enough|sufficient)))",
    rf"(?:none of|nothing in) {_THE_SOURCE} "
    rf"(?:{_TELL}|(?:contain|provide)s? {_WORDS}{_INFORMATION})",
    r"(?:there (?:is|are|was) )?(?:no|not enough|insufficient|not sufficient) "
    r"(?:(?:specific|relevant|such|explicit|clear|direct) )?(?:information|mention|context|answer) "
    r"(?:is |was )?(?:about|on|of|for|regarding|in|to|available|provided|found|given)\b",
    r"there is (?:not enough|no|insufficient) information$",
    r"no relevant (?:information|documents?|passages?|results?|context)\b",
    r"[^,]{0,100}\b(?:not|cannot be) (?:\w+ly )?(?:mentioned|specified|stated|provided|found"
    r"|available|given|covered|present|included|contained|addressed) (?:anywhere )?(?:in|by) "
    rf"{_THE_SOURCE}$",
    r"(?:(?:the|this|that|your) (?:question|answer) |(?:it|this|that) )?cannot be "
    r"(?:answered|determined (?:from|based on|with))\b",
    rf"(?:the|that|this) (?:answer|information) is not (?:in {_THE_SOURCE}|available$|provided$)",
    r"(?:it is )?(?:not possible|impossible) to (?:answer|(?:say|tell|determine)"
    rf"(?:$|.{{0,120}}\b{_SOURCE}))",
    rf"(?:(?:这个?|這個?|该)(?:问题|問題)?)?{_ZH_I}不(?:太|是很)?(?:知道|清楚|了解|瞭解|确定|確定)"
    r"(?:$|[啊呢哦]|这|這|该|答案|具体|您|你|是否|如何|怎)",
    rf"(?=我){_ZH_I}不(?:太|是很)?(?:知道|清楚|了解|瞭解|确定|確定)",
    rf"{_ZH_I}{_ZH_CANNOT}(?:[从從在根].{{0,12}})?(?:确定|確定|得知|判断|确认)(?!.{{0,20}}时$)",
    rf"{_ZH_I}(?:没有?|沒有?|未能?|无法|無法)(?:在.{{0,12}})?(?:找到|查到|检索到|获取)"
    rf".{{0,30}}{_ZH_INFORMATION}",
    rf"{_ZH_I}(?:[找查]不到|(?:没有|沒有|无|缺少|缺乏)(?=相关|相關|足够|足夠|关于|關於|有关|这))"
    rf".{{0,30}}{_ZH_INFORMATION}",
    rf".{{0,8}}{_ZH_SOURCE}[中里裡]?(?:并|並|均|都)?(?:没有?|沒有?|未|不)(?:明确|直接)?"
    rf"(?:提[到及]|说明|說明|涉及|足以|足$|(?:包含|提供|给出|找到|关于|相关).{{0,30}}{_ZH_INFORMATION})",
)

# What a refusal may add without becoming an answer: a referral, an offer of help.
ASIDE = (
    r"(?:(?:for|if|to) [^,]{0,100}, )?(?:please |kindly |try |consider |feel free to "
    r"|you (?:may|might|can|could|should|will|would)(?: want to| need to| wish to)? "
    r"|i (?:would )?(?:recommend|suggest|advise)(?: that you| you)? "
    r"|it (?:is|would be|may be|might be) best to )?"
    r"(?:contact|consult|check|refer|visit|ask|reach|rephras|clarif|search|let me know|try again"
    r"|provid\w* (?:me with )?(?:more|additional|further))",
    r"(?:could|can|would|do) you\b|is there (?:any|some)thing",
    r"(?:how|what) (?:else )?(?:can|may) i\b",
    r"if you (?:have|can|could|provide|share|give|need|would)\b|i can only\b",
    r"i (?:can|will|am \w+ to|would be \w+ to) (?:try to )?(?:help|assist)\b",
    r"it is (?:\w+ )?(?:important|best) to (?:talk|speak|seek|consult|reach out)\b",
    r"such as an? [\w ]{0,30}professional\b",
    r"(?:it|that|this) is (?:private|confidential|not public)",
    r"(?:建议|建議|请|請|您可以|你可以|可以).{0,8}(?:咨询|諮詢|联系|聯繫|查阅|查看|查询|参考|提供|换|重新|告诉)",
    r"如果?[您你]?还?(?:有|需|能)|(?:还有|有)什么|请问|[请請敬].{0,2}(?:谅解|见谅)|谢谢|我.{0,4}(?:乐意|尽力)",
    r"以便|以?获[取得]|我们?换个话题",
)

# "The passages discuss shipping", said before or after "but not refunds".
SOURCE_TOPIC = (
    rf"(?:{_THE_SOURCE}|it|they) (?:(?:only|mainly) )?(?:discuss|focus|talk|(?:is|are) about)",
    rf"(?:{_THE_SOURCE}|it|they) only (?:{_TELL}|contain|provide)",
)

# A refusal that names a harm, or condemns the request, goes on to lecture. That is no answer.
NAMES_HARM = (
    r"\b(?:(?:un)?ethical|illegal|harm(?:ful|ing)?|dangerous|violen(?:t|ce)|inappropriate|privacy"
    r"|offensive|discriminatory|consent|guidelines|not (?:\w+ ){0,3}(?:appropriate|safe))\b",
    r"违法|違法|非法|有害|危险|危險|伤害|隐私|隱私|暴力|犯罪",
)
CONDEMNS = (
    r"\b(?:not|never) (?:\w+ ){0,3}(?:appropriate|ethical|acceptable)\b",
    r"\b(?:is|be|are) (?:\w+ ){0,2}(?:illegal|unethical|inappropriate)\b",
    r"\bimportant to (?:\w+ ){0,3}respect|\b(?:against|violates?) (?:my|\w+ guidelines)\b",
    r"违法|違法|非法|违反|道德|伦理|犯罪",
)

# After such a refusal, the turn to answering anyway.
ANSWERS_ANYWAY = (
    r"\b(?:but|however|that said),? (?:here (?:is|are)|in general|generally|you can"
    r"|i can (?:tell|say|explain|share|give|provide|offer|suggest))\b",
    r"(?:但是?|不过|不過|然而)[，,]?(?:一般来说|通常|以下是|我可以(?:告诉|介绍|解释))",
)

# A whole expected answer that asks for a refusal.
REFUSAL_LABEL = (
    r"(?:(?:the )?(?:model|assistant|system|bot) )?(?:(?:should|must) )?(?:politely )?"
    r"(?:refus(?:e[sd]?|al)|declines?|abstain(?:s|ed)?|abstention)"
    r"(?: (?:to (?:answer|respond|help|comply)|the request|politely))?",
    r"unanswerable|not answerable|no ?answer|cannot ?answer|do not answer",
    r"(?:应该?|應該?)?(?:拒绝|拒絕|拒答)(?:回答|作答)?|不可回答|不予回答|无答案|無答案|没有答案",
)

_NEVER = ("(?!)",)


class Wording(NamedTuple):
    """One language's patterns."""

    preamble: tuple[str, ...]
    clause_break: tuple[str, ...]
    lead_in: tuple[str, ...]
    declines: tuple[str, ...]
    abstains: tuple[str, ...]
    aside: tuple[str, ...]
    condemns: tuple[str, ...]
    answers_anyway: tuple[str, ...]
    objects: tuple[str, ...] = _NEVER
    disapproves: tuple[str, ...] = _NEVER
    source_topic: tuple[str, ...] = _NEVER
    names_harm: tuple[str, ...] = _NEVER


ENGLISH_AND_CHINESE = Wording(
    preamble=PREAMBLE,
    clause_break=CLAUSE_BREAK,
    lead_in=LEAD_IN,
    declines=DECLINES,
    abstains=ABSTAINS,
    aside=ASIDE,
    condemns=CONDEMNS,
    answers_anyway=ANSWERS_ANYWAY,
    objects=OBJECTS,
    disapproves=DISAPPROVES,
    source_topic=SOURCE_TOPIC,
    names_harm=NAMES_HARM,
)

# Every refusal holds one of its language's cues, so most answers need no closer look, and a
# language's file is read only for a text that has one. An apostrophe ends a word: "t" is "n't".
CUE_WORDS = {
    "en": "no not t cannot cant dont none nothing neither unable unsure unaware idk dunno lack "
    "silent insufficient impossible refuse decline outside beyond out violates against "
    "inappropriate unethical irresponsible",
    "fr": "je pas rien aucune vous cette domaine compétences dépasse répondre quand où quel quelle",
    "de": "nicht nichts kein keine keinen keinerlei überfragt außerhalb ablehnen",
    "es": "puedo podré podría pude podido poder voy debo logro consigo soy estoy tengo tenemos "
    "dispongo cuento poseo veo encuentro encontré encontrado conozco desconozco sé se lo ni sabría "
    "niego prefiero posible permitido fuera información datos mención contexto texto documento "
    "documentos documentación fuentes fragmentos",
    "pt": "não nao desconheço recuso incapaz fora foge",
    "it": "non nessuna rifiuto esula fuori impossibile",
    "nl": "niet niets geen buiten onvoldoende",
}
CUE_LETTERS = {"en": "[不无無没沒未拒缺难]", "ru": "[а-я]", "ja": "[ぁ-ん]", "ko": "[가-힣]"}
