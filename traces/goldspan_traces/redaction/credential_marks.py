"""Patterns for `prefilter` that match wherever a value under a name may be a secret."""

import json

from goldspan_traces.redaction.credential_names import FOREIGN_WORDS, OWNER, SUFFIXES


def _as_stored(word: str) -> str:
    """A pattern for a word's bytes, and for its escapes in JSON."""
    data = "".join(rf"\x{byte:02x}" for byte in word.encode())
    return "|".join([data, json.dumps(word)[1:-1].replace("\\", r"\\+")])


# Some names are a mark by themselves, and common words only before a value.
_RARE_NAMES = (
    r"pass(?:w|code)|phrase|pswd|pword|mnemonic|phpsessid|jsessionid|(?:amz|goog)[ _-]?signature"
    r"|curity[ _-]?(?:code|number)|cial[ _-]?security|(?:pin|otp)[ _-]?(?:code|number)"
    r"|(?:card|verification|fa|recovery|backup)[ _-]?code"
    rf"|(?:cv[vc]|ssn)s?{SUFFIXES}(?:[^a-z0-9]|code|number)|[^a-z0-9]csc[^a-z0-9]|my social"
    r"|(?:api|access|secret|private|master)[ _-]?key|(?:api|access|auth|refresh)[ _-]?token"
    r"|client[ _-]?(?:secret|assertion)|code[ _-]?verifier|(?:otp|fa)[ _-]?seed|connect\.sid"
    r"|(?:security|secret)[ _-]?answer|auth(?:orization)?[ _-]?(?:header|code)|de[ _-]?passe"
    r"""|(?:access|device|reset)[ _-]?code|(?-i:sessionid)|(?:token|secret|pwd)"""
    r"""(?:[,;]\w|[\t\r\n]|\\+[trn])"""
)
_COMMON_NAME = (
    r"(?:(?:key|cookie|secret|cred|credential)s?|token|pass|pwd?|psk|[ _-]pat|auth|authorization"
    rf"|jwt|bearer|sig|pin|otp){SUFFIXES}"
)
_NOT_NULL = r"(?: ?(?:[^n ]|n(?:[^u]|u[^l]|ul[^l]|ull\w|u?l?$))|  )"
_AFTER_A_NAME = (
    rf"""[\\"'`*\]]*(?:[ \t]|\\t)*[:=>|\x12]{_NOT_NULL}""",  # \x12 follows a name in protobuf.
    r"""[\\"'`*\]]*,?(?:\s|\\n)*[\\"']*value|%3d|\(\\*["']""",
    r"(?:(?: is| was)(?: now)?:? | - |\t|\\t)(?:[a-z.,]*[^a-z., ]|[a-z.,]{20})",
    r"""(?: +|[\\"']+, ?)[\\"'`]*[\w+/=.-]{20}| +[#(\\"']*\d{4}""",
    r"""[\\"']+, ?b?[\\"']+[^\s"']+["']\)""",
)
_FLAG = rf"""(?:[_-]{_COMMON_NAME}|[ey]pass)(?: |[\\"']+,)"""  # Also in a list of arguments.
_WITH_OWNER = (
    rf"""(?:key|token|secret){OWNER}[\\"']*"""
    r"""(?: *[:=][ \\"']*|(?s:\x12..?\n..?))[^\s"\\,{]{6}"""
)
MARK = f"(?i){_RARE_NAMES}|{_COMMON_NAME}(?:{'|'.join(_AFTER_A_NAME)})|{_FLAG}|{_WITH_OWNER}"
FOREIGN_MARK = "|".join(
    _as_stored(spelling)
    for word in FOREIGN_WORDS
    for spelling in dict.fromkeys([word, word.title(), word.upper()])
)
