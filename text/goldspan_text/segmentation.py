"""Finding words in scripts that are written without spaces, from the texts at hand.

There is no dictionary. The pieces that most texts share are taken as words, which is enough to
group texts by topic and to name the groups.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

_HAN = "\u3400-\u4dbf\u4e00-\u9fff"
_THAI_AND_LAO = "\u0e00-\u0eff"
_HIRAGANA = "\u3040-\u309f"
_KATAKANA = "\u30a0-\u30ff"
_UNSPACED = re.compile(f"[{_HAN}{_THAI_AND_LAO}{_HIRAGANA}{_KATAKANA}]")
# Pronouns, particles and the phrasing of a request. In Japanese, hiragana mostly play that part.
_FUNCTION_WORDS = """
    在哪裡 在哪里 为什么 為什麼 什么时候 什麼時候 怎么样 怎麼樣 怎么办 怎麼辦 能不能 可不可以
    有没有 有沒有 是不是 怎么 怎麼 怎样 怎樣 如何 什么 什麼 哪里 哪裡
    哪儿 请问 請問 可以 能否 是否 需要 想要 我想 我要 我们 我們
    你们 你們 你好 您好 谢谢 謝謝 麻烦 麻煩 一下 一个 一個 一张
    一張 这个 這個 那个 那個 没有 沒有 已经 已經 帮我 幫我 给我
    給我 告诉 告訴 知道 我 你 您 的 了 吗 嗎 呢
    吧 啊 是 把 ครับ ค่ะ คะ ไหม อย่างไร ต้องการ ฉัน
"""
_PLEASE = "^[请請](?![求假])"  # Elsewhere it is a part of words such as "apply".
_BETWEEN_WORDS = re.compile("|".join([*_FUNCTION_WORDS.split(), _PLEASE, f"[{_HIRAGANA}]+"]))
_STRETCH = re.compile(
    f"[{_HAN}]+|[{_THAI_AND_LAO}]+|[{_KATAKANA}]+|[^ {_HAN}{_THAI_AND_LAO}{_KATAKANA}]+"
)
_WORD_SIZES = ((re.compile(f"[{_HAN}]"), 2), (re.compile(f"[{_THAI_AND_LAO}]"), 5))


def segment(texts: Sequence[list[str]]) -> list[list[str]]:
    """Each text's words, with those that are whole unspaced clauses cut up."""
    stretches = [[part for word in text for part in _stretches(word)] or text for text in texts]
    seen = Counter(
        piece
        for text in dict.fromkeys(map(tuple, stretches))
        for piece in {piece for stretch in text for piece in _pieces(stretch)}
    )
    return [[word for stretch in text for word in _cut(stretch, seen)] for text in stretches]


def _stretches(word: str) -> list[str]:
    """The parts of a clause that are in one script and hold no function word."""
    return _STRETCH.findall(_BETWEEN_WORDS.sub(" ", word)) if _UNSPACED.search(word) else [word]


def _pieces(stretch: str) -> list[str]:
    size = next((size for script, size in _WORD_SIZES if script.match(stretch)), 0)
    return [stretch[at : at + size] for at in range(len(stretch) - size + 1)] if size else []


def _cut(stretch: str, seen: Counter[str]) -> Iterator[str]:
    """The most common pieces are words, where they do not overlap, and so is what they leave."""
    pieces, edges = _pieces(stretch), {0, len(stretch)}
    taken: set[int] = set()
    for at in sorted(range(len(pieces)), key=lambda at: -seen[pieces[at]]):
        if taken.isdisjoint(place := range(at, at + len(pieces[at]))):
            taken.update(place)
            edges |= {place.start, place.stop}
    ordered = sorted(edges)
    return (stretch[start:end] for start, end in pairwise(ordered))
