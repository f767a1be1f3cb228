"""Which names mean a credential, and which values under such a name can be one.

Anything under `password` is secret. `token` and `key` have innocent meanings too, so the less a
name says, the more its value must look like a secret.
"""

import enum
import re
from functools import lru_cache


class NameKind(enum.Enum):
    PASSWORD = enum.auto()  # DB_PASSWORD, client_secret, api_key, access_token
    TOKEN = enum.auto()  # token, auth, SERVICE_KEY
    KEY = enum.auto()  # key, stripe_key
    PIN = enum.auto()
    AUTHORIZATION = enum.auto()
    COOKIE = enum.auto()
    CARD_CODE = enum.auto()
    SSN = enum.auto()


# "Password" in other languages.
FOREIGN_WORDS = (
    *("passwort", "kennwort", "wachtwoord", "contraseña", "contrasena", "senha", "lösenord"),
    *("hasło", "şifre", "пароль", "密码", "密碼", "パスワード", "비밀번호"),
)
# Every such name ends in one of these words, and perhaps in suffixes such as `_2` or `_PROD`.
LAST_WORDS = (
    *("password", "passwd", "passphrase", "passcode", "pass", "pwd", "secret", "token", "key"),
    *("credential", "auth", "authorization", "cookie", "pin", "otp", "pat", "sig", "signature"),
    *("cvv", "cvc", "code", "ssn", "number", "sessionid", "sessid", "phrase", "mnemonic"),
    *("pw", "pswd", "pword", "psk", "cred", "bearer", "jwt", "security", "security_no"),
    *("answer", "assertion", "verifier", "seed", "sid", "csc", "social", "header", "passe"),
    *FOREIGN_WORDS,
)
_SUFFIX_WORDS = (
    "prod|production|dev|test|staging|live|hash|confirm|confirmation|value|base|b64|base64|old|new"
    "|string|plain|text|data|pem|again|admin|root|readonly|ro|rw|primary|secondary|replica"
    "|str|raw|hex|plaintext|encrypted|db"
)
SUFFIXES = rf"(?:[_.-]?(?:v?\d{{1,2}}|{_SUFFIX_WORDS})){{0,2}}"
# Or it goes on to say whose credential it is, as in API_KEY_OPENAI.
MIDDLE_WORDS = ("password", "secret", "token", "key")
OWNER = r"(?:_[a-z0-9]{1,20}){1,2}"


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SECRET_KEYS = _words(
    """api access secret private priv account subscription license licence master encryption signing
    auth client app application ssh admin consumer functions hmac deploy shared aes jwt webhook"""
)
_PLAIN_KEYS = _words(
    """foreign sort partition cache idempotency public pub publishable object s3 issue project row
    lookup translation i18n hash range group config dedup dedupe file unique composite message msg
    index map record item entity parent shard state output input event task thread order booking"""
)
_SECRET_TOKENS = _words(
    """api access auth refresh session bearer id oauth secret private security bot personal github
    gitlab slack vault reset jwt app client admin csrf xsrf"""
)
_PLAIN_TOKENS = _words(
    """page next prev previous continuation cursor pagination sync resume progress idempotency first
    last per max min total num input output prompt completion eos bos pad unk sep cls mask stop
    start end special cancellation"""
)
_SECRET_PASSES = _words(
    """db database smtp mail email user admin root mysql pg postgres redis mongo ftp ssh auth proxy
    store keystore truststore key require sql mssql ldap rabbitmq elastic sudo become login vpn
    wifi"""
)
# After a credential's name, these mean a fact about it, as in `api_key_id`.
_FACTS = _words(
    """id ids name arn uri url path file dir ref version fingerprint digest sha sha256 prefix hint
    address contract mint type count counts usage limit length policy algorithm hasher header field
    env var at expiry expires expiration ttl endpoint manager provider region
    required enabled disabled rotation source mode location format"""
)
_WHOLE_NAMES = {
    NameKind.CARD_CODE: r"cvv|cvc|csc|cv[vc] number|(cv[vc]|security|card|card verification) code",
    NameKind.SSN: r"ssn|ssn number|social security( number| no)?|my social",
    NameKind.AUTHORIZATION: r"authorization|auth(orization)? header",
    NameKind.COOKIE: r"cookies?",
    NameKind.PIN: r"pin|otp|pin number|(otp|mfa|2 fa) code",
    NameKind.PASSWORD: r"\w*(password|passwd|passphrase|passcode|secret)s?|mnemonic"
    r"|(db|root|bind|user|admin)?pwd?|pswd|pword|psk|mot de passe"
    r"|(security|secret) answer"
    r"|(seed|recovery|pass) phrase|(amz|goog) signature|jsessionid|phpsessid",
    NameKind.TOKEN: r"credentials?|creds|auth|bearer|jwt|(github|gh|gitlab|devops) pat"
    r"|(recovery|backup) codes?|^sessionid|connect sid|client assertion|code verifier"
    r"|(t?otp|mfa|2 fa) seed",
    NameKind.KEY: r"(auth|authorization|access|device|reset) code|pat",
}

_NO_VALUE = re.compile(
    r"""none|null|nil|undefined|true|false|yes|no|n/?a|str|string|int|integer|text|varchar.*
    |required|optional|missing|invalid|incorrect|expired|empty|unset|unknown|(un)?changed|updated
    |\W*(redacted|hidden|masked|filtered|scrubbed.*)\W*|[*•x.…_-]+|\[[A-Z]+_[a-p]{10}\]
    |<[\w .-]+>|<[a-z]+
    |\$\{.*|\{\{.*|\{\w+\}|\$\(.*|(?-i:\$[A-Z_]+)|%\w+%|%s|\?|your[_ -][a-z_ -]+""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_PATH = re.compile(r"(~|\.{0,2})/[a-z]+(/[\w.-]+)*/?|[\w./-]+\.[a-z]{2,5}|https?://.*")


@lru_cache(maxsize=4096)
def kind_of_name(name: str) -> NameKind | None:
    """What a name says of its value, however it is spelt: API_KEY, apiKey, x-api-key, API key."""
    if name.lower().endswith(FOREIGN_WORDS):
        return NameKind.PASSWORD
    if kind := _kind_by_last_word(name):
        return kind
    parts = re.fullmatch(rf"(?i)(.*(?:{'|'.join(MIDDLE_WORDS)}))({OWNER})", name)
    if not parts or _FACTS.intersection(parts[2].lower().split("_")):
        return None
    kind = _kind_by_last_word(parts[1])
    if kind is NameKind.PASSWORD and name.isupper():
        return kind if parts[1].endswith("API_KEY") else NameKind.TOKEN
    return kind and NameKind.KEY


def holds_secrets(name: str) -> bool:
    """Whether a name is that of a map or list of credentials, whatever their own names are."""
    return bool(
        re.search(r"(?i)(secret|password|credential|cookie|api[_-]?key|_code|_token)s$", name[-16:])
    )


def member_name(collection: str, key: str = "") -> str:
    """The name under which a member of such a map or list is judged."""
    if key.lower() == "pass":
        return "password"
    return "token" if re.search(r"(?i)(secret|password|key)s$", collection[-16:]) else "key"


def _kind_by_last_word(name: str) -> NameKind | None:
    name = re.sub(rf"(?i)(?<=[a-z]{{3}}){SUFFIXES}$", "", name, count=1)
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]
    text = " ".join(words).replace("s 3", "s3").replace("i 18 n", "i18n")
    for kind, pattern in _WHOLE_NAMES.items():
        if re.search(rf"\b(?:{pattern})$", text):
            return kind
    if not (parts := re.search(r"(\w*?) ?(key|token|pass|sig)(s?)$", text)):
        return None
    qualifier, last, plural = parts.groups()
    if plural:  # Not `max_tokens`.
        is_secret = qualifier in (_SECRET_KEYS if last == "key" else ("api", "access", "auth"))
        return NameKind.TOKEN if is_secret else None
    return _qualified(qualifier, last, is_variable=name.isupper())


def _qualified(qualifier: str, last: str, is_variable: bool) -> NameKind | None:
    if last == "sig":
        return None if qualifier else NameKind.KEY
    if last == "pass":
        if qualifier in _SECRET_PASSES:
            return NameKind.PASSWORD
        return NameKind.TOKEN if not qualifier or is_variable else None
    secret, plain = (
        (_SECRET_KEYS, _PLAIN_KEYS) if last == "key" else (_SECRET_TOKENS, _PLAIN_TOKENS)
    )
    if qualifier in plain:
        return None
    if qualifier in secret or (last == "token" and qualifier and is_variable):
        return NameKind.PASSWORD
    return NameKind.TOKEN if last == "token" or (qualifier and is_variable) else NameKind.KEY


def can_be_secret(kind: NameKind, name: str, value: str) -> bool:
    """Whether a value can be the secret that its name announces, and is no stand-in for one."""
    if not value.strip() or _NO_VALUE.fullmatch(value.strip()):
        return False
    match kind:
        case NameKind.CARD_CODE:
            return bool(re.fullmatch(r"\d{3,4}", value))
        case NameKind.SSN:
            return bool(re.fullmatch(r"\d{3}[ -]?\d\d[ -]?\d{4}", value))
        case NameKind.PIN:
            return bool(re.fullmatch(r"\d{4,8}", value))
        case NameKind.PASSWORD:  # The shell's PWD is a folder.
            return not (name.lower() in ("pwd", "cwd") and re.match(r"[/~]|\w:\\", value))
        case NameKind.KEY:
            is_id = name.lower() == "key" and _UUID.fullmatch(value)
            return looks_random(value) and not is_id
    return looks_like_token(value)


def looks_like_token(value: str) -> bool:
    """Not a word, a count, a ticker or a file's name, which are also called tokens and keys."""
    if len(value) < 6 or re.search(r"\s", value) or _PATH.fullmatch(value):
        return False
    if re.fullmatch(r"[\d.,]+|[^\W\d_][a-z]*|[A-Z]+|[^\x00-\x7f]+", value):
        return len(value) >= 12 and value.isascii()
    return True


def looks_random(value: str) -> bool:
    """Whether a value has a long stretch in which letters and digits, or cases, keep changing."""
    if len(value) < 16 or not looks_like_token(value):
        return False
    pieces = re.findall(r"[A-Za-z0-9]{8,}", value[:200])
    changes = r"[A-Za-z](?=\d)|\d(?=[A-Za-z])|[a-z](?=[A-Z][a-z]?[A-Z])"
    return sum(len(re.findall(changes, piece)) for piece in pieces) >= 3
