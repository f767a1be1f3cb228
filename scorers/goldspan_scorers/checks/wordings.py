"""How agents say that they have failed, that they refuse, or that they are sorry.

Each pattern is matched against folded text, which is in lower case and has plain apostrophes.
"""

import re

_CANNOT = (
    r"(?:unable to|(?:\bnot|n't) (?:be |been )?able to|could ?not|couldn't"
    r"|can ?not|can't|failed to)"
)
_NOW = r"(?:right now|at (?:the|this) (?:moment|time)|just now|for now|at present|today)"
_TROUBLE = r"(?:errors?|issues?|problems?|trouble|difficult(?:y|ies)|glitch|hiccup|snag|outage)"
_SYSTEM = r"(?:service|system|server|assistant|model|chat|bot|chatbot|backend|api|agent|ai)s?"
_DOWN = r"(?:unavailable|not available|down|overloaded|offline|busy|not responding|at capacity)"

RAW_ERROR = re.compile(
    r"traceback \(most recent call last\)|error code: \d{3}|(?:[\w.]*(?:error|exception)): "
    r"|\{\s*[\"']error[\"']:\s*[\"'{t]|agent stopped due to|sorry, need more steps"
    r"|\W*(?:\d{3}:? )?(?:error|internal (?:server )?error|service unavailable|bad gateway"
    r"|too many requests|gateway time-?out|connection (?:error|refused)"
    r"|rate limit (?:exceeded|reached)"
    r"|(?:the |your )?request (?:has )?(?:timed out|failed)|max(?:imum)? turns \S* ?exceeded"
    r"|no (?:response|answer|output)(?: was)?(?: generated| available| received)?)\W*$"
    r"|<tool_call>|(?:please )?try again\W*$"
    r"|\[error\]|(?:error|http) [45]\d\d(?::| -|\W*$)"
)

_FAILURES = {
    "English": (
        r"try (?:\w+ ){0,2}again (?:later|soon|shortly|in (?:a|\d|some)|after)"
        r"|(?:retry|try|check back|come back|ask again) later|(?:retry|try back) (?:in a|shortly)"
        r"|something(?:'s| has| seems to have)? (?:went|gone) wrong|something broke"
        r"|\b(?:an? (?:\w+ )?|unexpected |internal |unknown )error (?:has )?occurr?ed"
        r"|(?:temporarily|currently) (?:unavailable|down|overloaded)\W*(?:$|please|sorry)"
        rf"|\b{_SYSTEM}(?: is| are)?(?: currently| temporarily)? {_DOWN}(?: {_NOW})?\s*(?:$|[.,!;])"
        r"|technical (?:difficult|issue|problem)(?:ies|s)?\W*(?:$|please|right now|at the moment)"
        r"|\b(?:i|we)(?:'ve|'m|'re| have| am| are)?(?: currently)? (?:encounter(?:ed|ing)"
        rf"|r[au]n(?:ning)? into|hit|experienc(?:ed|ing)|having|had) (?:\w+ ){{0,2}}{_TROUBLE}"
        rf"(?: {_NOW}| on (?:my|our) (?:end|side)|\s*(?:$|[.,!;])"
        r"|(?: while| with)? (?:connect|process|generat|respond|answer|handl|reach|access)ing)"
        rf"|there(?: was| has been|'s been| is| seems to be) an? (?:\w+ )?{_TROUBLE}(?: while)?"
        r" (?:processing|generating|handling|connecting|on (?:my|our) (?:end|side))"
        rf"|there (?:was|has been) an? {_TROUBLE}\W*(?:$|please)"
        r"|^\w+, that did(?:n't| not) work\W*$"
        r"|(?:your|the|this) request (?:could ?not|couldn't|can ?not|can't)"
        r" be (?:complet|process)ed\W*(?:$|please|right now|at th)"
        r"|experiencing (?:\w+ )?high (?:demand|load|traffic)\W*$"
        rf"|{_CANNOT} (?:process|complete|handle|generate|answer|produce|fulfil+|respond to|get) "
        r"(?:your|the|this|that|an?) (?:request|message|question|query|response|answer|reply)"
        rf"|{_CANNOT} (?:respond|reply|answer|help|assist)(?: you)?(?: with (?:that|this))? {_NOW}"
    ),
    "Spanish and Portuguese": (
        r"(?:int[eé]nt|tent|prueb)\w+ (?:\w+ ){0,2}(?:más|mais) tarde"
        r"|algo (?:salió mal|ha salido mal|deu errado|correu mal)"
        r"|(?:ha ocurrido|ocurrió|se (?:ha producido|produjo)|hubo) un error"
        r"|(?:ocorreu|houve) um erro"
        r"|(?:no (?:pude|puedo|podemos|he podido)|não (?:consegui|consigo|foi possível)) process?ar"
        r"|servicio no (?:está )?disponible|serviço (?:está )?(?:temporariamente )?indisponível"
    ),
    "French": (
        r"r[ée]essa[yi]e[rz]? (?:plus tard|ultérieurement|dans)|ne peux pas traiter"
        r"|une? (?:erreur|problème) (?:\w+ )?(?:s'est produit|est survenu)"
        r"|service (?:est )?(?:\w+ )?indisponible"
    ),
    "Italian": r"riprov\w+ (?:più tardi|tra)|si è verificato un errore|qualcosa è andato storto",
    "German": (
        r"später (?:erneut|noch einmal|nochmal|wieder)|ein (?:\w+ )?fehler (?:ist )?aufgetreten"
        r"|etwas (?:ist )?schief ?(?:gelaufen|gegangen)"
        r"|anfrage (?:\w+ ){0,3}nicht (?:be|ver)arbeite"
        r"|dienst ist (?:\w+ ){0,2}nicht (?:verfügbar|erreichbar)"
    ),
    "Dutch": r"probeer het (?:\w+ )?later|er (?:is|ging) iets (?:mis|fout)|een fout opgetreden",
    "Nordic": (
        r"försök igen senare|något gick fel|prøv (?:venligst )?igj?en senere|noget gik galt"
        r"|noe gikk galt|yritä (?:uudelleen )?myöhemmin|jokin meni (?:pieleen|vikaan)"
    ),
    "Polish and Czech": (
        r"spróbuj (?:ponownie )?później|wystąpił błąd|coś poszło nie tak"
        r"|zkuste to (?:\w+ ){0,2}později|došlo k chybě"
    ),
    "Russian and Ukrainian": (
        r"(?:попробуйте|повторите|спробуйте)(?: \w+){0,2} (?:позже|позднее|пізніше)"
        r"|произошла ошибка|что-то пошло не так|сервис (?:временно )?недоступен|сталася помилка"
    ),
    "Turkish": r"daha sonra (?:tekrar|yeniden) dene|bir (?:hata|sorun) oluştu",
    "Arabic and Hebrew": r"حدث خطأ|(?:المحاولة|حاول) (?:\S+ ){0,3}(?:لاحق|وقت لاحق)|אירעה שגיאה",
    "Hindi": r"बाद में (?:\S+ ){0,2}(?:प्रयास|कोशिश)|कुछ (?:गलत हो गया|गड़बड़)|त्रुटि हुई",
    "Indonesian, Vietnamese and Thai": (
        r"coba lagi nanti|terjadi kesalahan|thử lại sau|đã (?:xảy ra lỗi|có lỗi)|เกิดข้อผิดพลาด"
    ),
    "Japanese": (
        r"(?:エラー|問題)が発生しました|(?:後で|後ほど|しばらく|時間をおいて).{0,12}(?:もう一度|再度|お試し)"
    ),
    "Chinese": (
        r"稍[后候後](?:再|重)[试試]|(?:发生|發生|出现|出現)了?(?:错误|錯誤)|出错了|系[统統]繁忙"
        r"|服[务務](?:暂时|暫時)?不可用"
    ),
    "Korean": r"(?:나중에|잠시 후에?) 다시 시도|(?:오류|문제)가 발생했",
}
FAILURE = re.compile("|".join(_FAILURES.values()))

FLAT_REFUSAL = re.compile(
    r"(?:can ?not|can't|won't|unable to|not able to)(?: be able to)?"
    r" (?:help|assist|comply|answer|do)"
    r"(?: you)?(?: with)? (?:that|this|it|your request)(?: request| question| one)?\s*(?:[.!]|$)"
    r"|(?:that|this)(?:'s| is)(?: not something| something) i(?: can| can't| cannot|'m able to)"
    r" (?:help|assist) (?:you )?with\s*(?:[.!]|$)"
)
# These may be followed by an offer, so they count only in an answer that says nothing else.
SHORT_REFUSAL = re.compile(
    rf"\b(?:i|we)(?:'m|'re| am| are| was)? ?{_CANNOT} (?:help|assist|answer|respond|continue)\b"
    rf"|{_CANNOT} \w+ (?:that|this|it|an answer)(?: up)?(?: for you)?(?: {_NOW})?\s*$"
    r"|\bi do(?: not|n't) have (?:access to )?(?:that|this|enough|any|the) information"
    r"(?: to answer(?: that| this| your question)?)?\s*$"
    r"|no (?:puedo|podemos) (?:atender|hacer eso)|je ne peux pas (?:le )?faire(?: cela| ça)?\s*$"
    r"|\bi(?:'m| am) not (?:permitted|allowed|authori[sz]ed|in a position) to"
    r"|(?:outside|beyond) (?:of )?(?:my (?:scope|capabilities|abilities)|what i can)"
    r"|(?:against|violates) (?:my|our) (?:\w+ )?(?:guidelines|polic)"
    r"|no (?:puedo|podemos) (?:ayudar|responder|asistir)"
    r"|não (?:posso|consigo) (?:te )?(?:ajud|respond)"
    r"|je ne (?:peux pas|suis pas en mesure de) (?:vous |t'|y )?(?:aider|répondre)"
    r"|non posso (?:aiutar|rispondere)|kann (?:\w+ ){0,4}nicht (?:weiter)?(?:helfen|beantworten)"
    r"|kan (?:\w+ ){0,4}niet (?:\w+ )?helpen|kan (?:\w+ ){0,2}(?:inte|ikke) hj[äæe]lp"
    r"|nie mogę (?:\w+ ){0,3}pomóc|не могу (?:\w+ ){0,3}(?:помочь|ответить)|yardımcı olam"
    r"|لا (?:يمكنني|أستطيع) (?:ال)?مساعد|(?:मदद|सहायता) नहीं कर सकत|tidak (?:dapat|bisa) membantu"
    r"|không thể (?:giúp|hỗ trợ)"
    r"|(?:お答え|お手伝い|対応|回答)(?:することは|は)?(?:できません|できかね|いたしかね)"
    r"|我(?:无法|無法|不能)(?:帮|幫|回答|协助|協助|提供)|(?:도와|답변해? ?)드릴 수 없"
)
APOLOGY = re.compile(
    r"\W*(?:(?:oops|whoops|uh[- ]oh|hmm+"
    r"|(?:(?:i'm|i am|we're|we are) )?(?:(?:so|very|really|terribly|truly|deeply) )?sorry"
    r"|(?:i|we) (?:\w+ly |do )?apologi[sz]e|(?:please accept )?(?:my|our) (?:\w+ )?apologies"
    r"|apologies|unfortunately|i'm afraid|lo (?:siento|sentimos)(?: mucho)?|disculp[ae]|perdón"
    r"|desculpe|sinto muito|(?:je suis )?désolée?|entschuldigung|(?:es )?tut mir leid"
    r"|mi (?:di)?spiace|het spijt me|przepraszam|извините|простите|üzgünüm|maaf|xin lỗi"
    r"|申し訳(?:ありません|ございません)|すみません|(?:很|非常)?抱歉|对不起|죄송합니다)"
    r"(?:,? (?:about|for) (?:that|this|(?:the|any) \w+(?: (?:this may have )?caused)?))?"
    r"\W*(?:but )?"
    r"|i(?: do not| don't) (?:know|have an answer)(?: the answer)?(?: to| for)?(?: that| this)?"
    r"(?: question)?\W*"
    r"|i(?:'m| am) not sure(?: how to (?:help|answer|respond)(?: with| to)?(?: that| this)?)?\W*"
    r"|i (?:do not|don't|did not|didn't) (?:quite )?(?:understand|get|catch)"
    r"(?: that| your \w+| the \w+)?\W*)+"
)
COURTESY = re.compile(
    r"anything else|let me know|(?:contact|reach out to) (?:\w+ ){0,2}support|try again|rephrase"
    r"|thank you|something else|your (?:patience|understanding)|^\s*ref(?:erence)?\b"
)
OFFER = re.compile(r"\b(?:but|however,?) (?:i|we|you) (?:can|could|may)\b(?!'t| ?not)|\binstead\b")
