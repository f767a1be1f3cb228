"""Measures redaction against the rules of gitleaks, and its speed against secret scanners.

    python benchmarks/redaction.py gitleaks.toml conversations.jsonl.gz

The first file is config/gitleaks.toml of https://github.com/gitleaks/gitleaks. Secrets are drawn
at random from each rule's own pattern, so they are simulated. The second has one conversation a
line, as JSON. Scanners that are installed (betterleaks-py, detect-secrets) are timed too.
"""

import gzip
import importlib.util
import random
import re
import string
import sys
import time
import tomllib
from pathlib import Path
from re import _parser

from goldspan_traces.redaction.redactor import Redaction, Redactor

SAMPLES = 20
ASSIGNMENT = r"(?:=|>|:{1,3}="  # In each rule that needs a name before the secret.
SYNTAXES = ("{}={}", '"{}": "{}"', "{}: {}", "{} = '{}'")
PRINTABLE = string.ascii_letters + string.digits + string.punctuation + " "
CLASSES = {"DIGIT": r"\d", "WORD": r"\w", "SPACE": r"\s", "NOT_SPACE": r"\S"}


def characters(items) -> list[str]:
    found = set()
    for kind, value in items:
        if kind.name == "LITERAL":
            found.add(chr(value))
        elif kind.name == "RANGE":
            found.update(map(chr, range(value[0], value[1] + 1)))
        elif kind.name == "CATEGORY":
            found.update(re.findall(CLASSES[value.name.removeprefix("CATEGORY_")], PRINTABLE))
    return sorted(set(PRINTABLE) - found if items[0][0].name == "NEGATE" else found)


def draw(parsed, chance: random.Random) -> str:
    """A random text that the parsed pattern matches."""
    text = ""
    for kind, value in parsed:
        match kind.name:
            case "LITERAL":
                text += chr(value)
            case "IN":
                text += chance.choice(characters(value))
            case "ANY":
                text += "."  # The rules use it mostly for a full stop that they did not escape.
            case "NOT_LITERAL":
                text += chance.choice(string.ascii_letters)
            case "BRANCH":
                text += draw(chance.choice(value[1]), chance)
            case "SUBPATTERN":
                text += draw(value[3], chance)
            case "MAX_REPEAT" | "MIN_REPEAT":
                times = chance.randint(value[0], min(value[1], value[0] + 20))
                text += "".join(draw(value[2], chance) for _ in range(times))
    return text


def sample(rule: dict, chance: random.Random) -> tuple[str, str]:
    """A text, and the secret in it."""
    pattern = (
        rule["regex"].replace("(?i)", "").replace(r"\z", "$").replace("[:alnum:]", "a-zA-Z0-9")
    )
    parsed = _parser.parse(pattern)
    groups = [item for item in parsed if item[0].name == "SUBPATTERN" and item[1][0]]
    if ASSIGNMENT in pattern:
        secret, name = draw(groups[-1:], chance), rule["id"].replace("-", "_")
        return chance.choice(SYNTAXES).format(chance.choice([name, name.upper()]), secret), secret
    text = draw(parsed, chance)
    found = re.search(pattern, text)
    return f"Use {text} now", (
        found[1] if found and len(groups) == 1 and found[1] else text
    ).strip()


def is_gone(secret: str, clean: str) -> bool:
    """Whether no stretch of 12 characters is left of the secret's second half."""
    half = secret[len(secret) // 2 :] if len(secret) >= 24 else secret
    return not any(half[at : at + 12] in clean for at in range(max(len(half) - 11, 1)))


def scanners(redactor: Redactor) -> dict:
    found = {"goldspan": redactor.text}
    if importlib.util.find_spec("betterleaks"):
        import betterleaks

        found["betterleaks"] = betterleaks.scan_string
    if importlib.util.find_spec("detect_secrets"):
        from detect_secrets.core.scan import scan_line
        from detect_secrets.settings import default_settings

        def detect(text: str) -> list:
            with default_settings():
                return list(scan_line(text))

        found["detect-secrets"] = detect
    return found


def main(rules_path: str, conversations_path: str) -> None:
    redactor, chance = Redactor(Redaction(), b"salt"), random.Random(0)
    rules = [r for r in tomllib.loads(Path(rules_path).read_text())["rules"] if "regex" in r]
    secret = [r for r in rules if not re.search(r"-id$|pub(lic)?-", r["id"])]
    caught = {}
    for rule in secret:
        samples = [sample(rule, chance) for _ in range(SAMPLES)]
        caught[rule["id"]] = sum(is_gone(value, redactor.text(text)) for text, value in samples)
    print(f"{len(secret)} rules, without {len(rules) - len(secret)} for ids and public keys")
    print(f"redacted: {sum(caught.values())} of {SAMPLES * len(secret)} simulated secrets")
    print("missed:", {name: SAMPLES - count for name, count in caught.items() if count < SAMPLES})

    lines = gzip.decompress(Path(conversations_path).read_bytes()).decode().splitlines()
    changed = sum(redactor.text(line) != line for line in lines)
    print(f"changed: {changed} of {len(lines)} conversations")
    for name, scan in scanners(Redactor(Redaction(), b"salt")).items():  # With an empty cache.
        scan(lines[-1])
        started = time.process_time()
        for line in lines[:20]:
            scan(line)
        seconds = time.process_time() - started
        print(f"{name}: {sum(map(len, lines[:20])) / seconds / 1e6:.2f} MB per CPU-second")


if __name__ == "__main__":
    main(*sys.argv[1:])
