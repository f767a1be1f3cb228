"""Finding keys and passwords by their own shape, or by the address or command around them."""

import re

from goldspan_traces.redaction.detectors import WORD_START, Detector, as_written

# How the keys of known issuers start. At least 16 characters of the key itself follow.
_PREFIXES = """
    sk- xai- gsk_ hf_ api_org_ pplx- r8_ nvapi- tvly- pcsk_ lsv2_pt_ lsv2_sk_ bedrock-api-key-
    sk_live_ sk_test_ sk_prod_ rk_live_ rk_test_ rk_prod_ whsec_ sq0atp- sq0csp- FLWSECK- FLWSECK_
    shpat_ shpca_ shppa_ shpss_ shippo_live_ shippo_test_ duffel_live_ duffel_test_
    ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- glcbt- gldt- glffct- glft- glimt- glagent- gloas-
    glptt- glrt- glsoat- npm_ pypi- rubygems_ CLOJARS_ dckr_pat_ sgp_ PMAK- rdme_ pul- ico- pnu_
    xoxa- xoxb- xoxe- xoxo- xoxp- xoxr- xoxs- xapp- SG. xkeysib- ntn_ lin_api_ fio-u- p8e-
    ya29. GOCSPX- dop_v1_ doo_v1_ dor_v1_ HRKU- fo1_ fm1a_ fm1r_ fm2_ tk-us- sha256~ sbp_
    pscale_tkn_ pscale_oauth_ pscale_pw_ glc_ glsa_ sntrys_ sntryu_ dt0c01. NRAK- NRII-
    hvs. hvb. dp.pt. dp.st. ops_ AGE-SECRET-KEY- sm_aat_ sm_pat_ sm_sat_ s-s4t2ud- s-s4t2af-
""".split()  # noqa: SIM905
# Keys whose start has no separator, so that only their whole shape tells them from other text.
_SHAPES = (
    r"(?:AKIA|ASIA|ABIA|ACCA|A3T[A-Z0-9])[A-Z0-9]{16}\b",
    r"LTAI[A-Za-z0-9]{20}\b",
    r"(?:AKCp|cmVmd|EZAK|EZTK|EAA[MC])[A-Za-z0-9]{54,}+",
    r"(?:dapi|SK)[0-9a-fA-F]{32}\b",
)
_LONG_SHAPES = (
    r"ATATT3[\w=-]{100,}+",
    r"A3(?:-[A-Z0-9]{5,11}){5,6}\b",
    r"v1\.0-[0-9a-f]{24}-[0-9a-f]{100,}+",
    r"[ps]at\.[\w-]{22}\.[A-Za-z0-9]{24}\.[A-Za-z0-9]{20}",
    r"[A-Za-z0-9]{6}_[A-Za-z0-9]{29}_mmk",
    r"API-[A-Z0-9]{26}\b",
    r"\d{8,10}:AA[\w-]{33}",
    r"AIza[\w-]{30,}+",
    r"ABSK[A-Za-z0-9+/]{100,}+=*",
    r"GR1348941[\w-]{20,}+",
    r"eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+",  # A JSON web token.
    r"eyJrIjoi[A-Za-z0-9]{60,}+=*",
    r"[\w~.]{3}\dQ~[\w~.-]{31,34}",
    r"[A-Za-z0-9]{14}\.atlasv1\.[\w=-]{60,}+",
    r"pat[A-Za-z0-9]{14}\.[0-9a-f]{64}\b",
)

_PREFIX = "|".join(map(re.escape, _PREFIXES))
_KEY = re.compile(
    rf"""{WORD_START}(?=[\w.~+/=:-]{{19}})(?:
        (?P<prefix>{_PREFIX})
        (?:[\w=-]|\.(?=[\w=.-]{{8}})|[+/](?=[A-Za-z0-9+/=]{{0,8}}[A-Z0-9=])){{16,}}+
      | {"|".join(_SHAPES + _LONG_SHAPES)}
    ) | -----BEGIN[ A-Z0-9]{{1,20}}PRIVATE[ ]KEY(?:[ ]BLOCK)?-----
      (?:(?:\s|\\[nr]){{1,8}}+[A-Z][\w-]{{1,20}}:[ ][^\n\\]{{1,80}}+){{0,4}}+  # Its headers.
      [\w\s+/=\\]*+(?:-----END[ A-Z0-9]{{1,32}}-----)?
    """,
    re.VERBOSE | re.ASCII,
)
_WORDS = re.compile(
    r"(?:(?:[A-Z]?[a-z]{1,15}+(?:[A-Z][a-z]{3,15}+)*+|[A-Z]{1,12})\d{0,4}(?:[_./=-]|$)"
    r"|\d{1,4}(?:[_./=-]|$))++"
)


def _key(match: re.Match[str]) -> str | None:
    """After a prefix may also come words, as in `npm_config_user_agent`."""
    is_words = match["prefix"] and _WORDS.fullmatch(match.string, match.end("prefix"), match.end())
    is_old_style = match["prefix"] == "sk-" and re.search(r"\d", match[0])
    return None if is_words and not is_old_style else match[0]


def _mark_of(shape: str) -> str:
    """In protobuf the bytes around a string may be letters, so a mark has no word boundaries.

    A shape that can start anywhere loses its counts, which would multiply the states of the DFA.
    """
    shape = shape.replace(r"\b", "")
    return re.sub(r"\{[\d,]+\}\+?", "+", shape) if shape[0] in "[\\" else shape


_KEY_MARK = "|".join(
    (rf"(?:{_PREFIX})[\w.+/=-]{{16}}", "-----BEGIN", *map(_mark_of, _SHAPES + _LONG_SHAPES))
)
KEYS = Detector("KEY", _KEY, _key, _KEY_MARK)

BEARER_TOKENS = Detector(
    "KEY",
    re.compile(
        r"\bbearer (?=[\w.~+/=-]{0,200}?\d)(?P<it>[\w.~+/=-]{15,}[\w=])", re.IGNORECASE | re.ASCII
    ),
    as_written,
    "(?i)bearer ",
)

URL_PASSWORDS = Detector(
    "KEY",
    re.compile(
        r"://(?:[^\s:/@\"\[]{0,64}:|(?=[\w-]{20,128}(?::x-oauth-basic)?@))"
        r"(?P<it>[^\s/\"\[]{1,128})@"
    ),
    as_written,
    r'://[^\s/"]+@',
)

# Whoever has such an address can post to it.
WEBHOOKS = Detector(
    "KEY",
    re.compile(
        r"(?:hooks\.slack\.com/(?:services|workflows|triggers)|discord(?:app)?\.com/api/webhooks"
        r"|\.webhook\.office\.com/webhookb2)/(?P<it>[\w@+/-]{20,}+)"
    ),
    as_written,
    r"hook(?:s\.slack|s/|b2/)",
)

COMMAND_PASSWORDS = Detector(
    "KEY",
    re.compile(
        r"""\b(?:curl\b(?s:.){0,400}?\s(?:-u|--user)[ =]?\\?["']?[^\s:"']{0,64}:"""
        r"""|(?:mysql\w*|mariadb)\b.{0,200}? -p\\?["']?"""
        r"""|redis-cli\b.{0,200}? -a \\?["']?|curl\b.{0,400}? -b \\?["']?[\w.-]{1,64}="""
        r"""|(?:sshpass|(?:docker login|az login|mongo(?:sh|dump)?)\b.{0,200}?) -p ?\\?["']?"""
        r"""|sqlcmd\b.{0,200}? -P ?\\?["']?|ldap[a-z]+\b.{0,200}? -w \\?["']?)"""
        r"""(?P<it>[^\s"'\\$][^\s"'\\]{2,200})"""
    ),
    as_written,
    r"(?:\s|\\[nrt])-(?:[upabPw]|-user)",
)

# In these, a password is known by its place after the user's name.
LOGIN_PASSWORDS = Detector(
    "KEY",
    re.compile(
        r"""(?:(?:auth ?(?:= ?)?|\.login)\(\\*["'][^\s"']{1,64}["'], ?\\*["']"""
        r"""|identified (?:with \w{1,40} )?by \\*["']"""
        r"""|jdbc:oracle:\w{1,8}:\w{1,64}/(?=\S{1,200}@))"""
        r"""(?P<it>(?:[^\s"'\\@]|@(?=[^\s"'\\:/]{0,200}+["'\\@])){3,200})""",
        re.IGNORECASE,
    ),
    as_written,
    r"""(?i)auth ?(?:= ?)?\(|\.login\(|identified (?:by [\\"']|with )|jdbc:oracle""",
)

DETECTORS = (KEYS, BEARER_TOKENS, URL_PASSWORDS, WEBHOOKS, COMMAND_PASSWORDS, LOGIN_PASSWORDS)
