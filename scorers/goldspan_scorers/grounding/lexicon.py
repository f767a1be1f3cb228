"""Closed classes of words, which carry no fact of their own. None comes from training texts."""

from goldspan_scorers.grounding.text import stem, word_set

NEGATIONS = word_set("no not never none nor neither cannot without t non unable false 不 没 无")

ENGLISH = word_set(
    """a about above after again against all along already also although am among an and another
    any anything are aren around as at be because been before being below besides between both but
    by can cannot could couldn d did didn do does doesn doing don done down during each either else
    etc even ever every for from further had has hasn have haven having he her here hers herself him
    himself his how however i if in into is isn it its itself just let ll m may me might mine more
    most much must my myself n neither no nor not now of off on once one only onto or other others
    our ours out over own per re s same shall she should since so some something still such t than
    that the their theirs them themselves then there therefore these they this those though through
    throughout thus to too under unless until up upon us ve very via was wasn we well were weren
    what when where whether which while who whom whose why will with within without won would
    wouldn yet you your yours yourself"""
)

# Enough of each language to tell that an answer and its evidence are in different ones.
OTHER_LANGUAGES = tuple(
    word_set(function_words) - ENGLISH
    for function_words in (
        "el la los las un una de del en y es esta fue su sus tu se por para con que ha sido le",
        "le la les un une de du des et est ete sera votre vos vous nous je il pour avec que au en",
        "der die das den dem ein eine und ist wird wurde ihr ihre sie wir ich mit fur von zu im",
        "os um uma de da dos em na foi seu sua voce por para com que esta nao ao sera",
        "il lo la gli un una di della che suo sua tuo stato stata con sono sara ha non nel",
        "de het een en van uw je wordt op voor met niet zijn naar wij ik",
    )
)

FUNCTION_WORDS = ENGLISH.union(
    *OTHER_LANGUAGES,
    "的了是在和与您你我们已将为于会请吗呢这那个也都就有可以能内到从对把被给",
    map(chr, range(0x3041, 0x30A0)),  # Hiragana mostly spells endings and particles.
    "은는이가을를에의습니다요입",
    word_set("и в во на с со по за к у о от до из что это ваш ваша ваше вы мы я он она был была"),
)

# What is said to be polite, or to steer the conversation.
COURTESY = word_set(
    """able absolutely afraid afternoon ahead alright always anytime apologies apologise apologize
    appreciate ask asking assist assistance assistant assisting away awesome back bear best bye care
    certainly chat chatting check checking cheers clarify concern concerns confirm confirmation
    confirming confusion contact contacting continue course customer day dear delighted details
    disappointing enjoy evening everything excellent fantastic feel fine free frustrating
    frustration future get getting give glad go good goodbye got great greetings happen happened
    happy hear hearing hello help helped helpful helping helps hesitate hey hi hold hope
    inconvenience caused information journey kind kindly know letting like look looking lovely luck
    meet moment morning need needed needs news nice oh ok okay patience patient perfect pleasant
    please pleased pleasure problem proceed providing query question questions quick reach reaching
    really regards rest right safe see service share sincerely situation soon sorry sounds support
    sure take tell thank thanks thing things time today totally completely touch travels trouble
    truly understand understanding understood upsetting wait waiting want weekend welcome wish
    wonderful worries worry unfortunately forward ready
    hola gracias muchas buenos buenas dias nada ayudar bonjour merci beaucoup bonne journee hallo
    danke vielen dank guten tag gerne bitte ola obrigado obrigada ciao grazie buongiorno bedankt
    здравствуите привет спасибо пожалуиста добрыи день مرحبا شكرا नमस्ते धन्यवाद"""
).union("好谢客气欢迎再见抱歉")

# What any report of a record or a source says, whatever the facts in it.
_REPORTING = """according account additional additionally address amount answer appears applied
    apply arrival arrive article associated available balance based begin belongs booked booking
    bring called card carrier charge charged choose come complete contains context cost covers
    current currently data date delivery described dollars due ending estimated euros eur expect
    expected final find follow following found furthermore gbp given goes handled id include
    indeed indicates issued item just keep left list located long made make means mention method
    moreover name new next note number option order original overall package paid parcel passage
    payment placed plus pounds price process provide purchase put receive record reference
    regarding remaining report request respectively return said say scheduled second seems select
    send sent set show specific stands start state status step successfully sum summary system text
    together total track travel unfortunately update usd use way went worth altogether first last
    yes"""
REPORTING = frozenset(map(stem, _REPORTING.split()))
