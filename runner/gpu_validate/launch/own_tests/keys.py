"""Recognise a file of keys or credentials, by its name or by what it holds."""

import re
from pathlib import Path

from gpu_validate_suites.agent import secrets

_NAMES = (
    r"id_(rsa|dsa|ecdsa|ed25519).*|_?netrc|htpasswd|pgpass.*|kubeconfig.*|env\.(local|dev|prod|stag).*",
    r".*\.(env|key|pem|p8|p12|pfx|ppk|jks|keystore|keytab|kdbx|gpg|ovpn|kubeconfig|tfvars|tfstate)"
    r"(\.(?!np[yz]$|pth?$|safetensors$)\w+)?",
    r"(.*[._-])?(secrets?|credentials?|creds|passwords?|service[_-]?account)([._-].*)?",
    r"(.*[._-])?((api|access|private)[_-]?(key|token)s?([._-].*)?|token(\.txt)?)",
)
_FORMATS = re.compile(
    r'PuTTY-User-Key-File|"private_key"|"terraform_version"|client-key-data:|"auths"\s*:|<password>[^<$]'
    r"|^machine \S+\s+login ",
    re.MULTILINE,
)
# NAME=value or name: value, but for a placeholder such as ${TOKEN}. In Python only a string is a value.
_SETTING = r"""(?<![\w.-])([\w.-]+)["']? *[:=] *["']{}([^\s"',$<{{%][^\s"',]{{5,}})"""
_PASSWORD = re.compile(r"(?i)passw|secret|[_.-](pass|pwd?)$")
_DATA = re.compile(r""""[^"\n]*": ?\d+|(?i:cache)[_-]?key""")  # a word of a vocabulary, or a hash
_MOST_ALIKE = 4  # a name that recurs more often is a column of a data set
_BYTES_READ = 1 << 16


def looks_like_one(path: Path) -> bool:
    """Whether a file seems to be a key. Python source goes by its content alone. Raises OSError."""
    is_source = path.suffix == ".py"
    if not is_source and re.fullmatch("|".join(_NAMES), path.name, re.IGNORECASE):
        return True
    if path.is_dir():
        return False
    with path.open("rb") as file:
        text = file.read(_BYTES_READ).replace(b"\0", b"").decode(errors="replace")  # UTF-16 too
    if any(shape.search(text) for shape in (secrets.PRIVATE_KEY, secrets.ISSUED_TOKEN)):
        return True
    if any(map(secrets.random_parts, secrets.AUTHORIZATION.findall(text))):
        return True
    if any(not password.startswith(("$", "{", "<", "%")) for password in secrets.URL_PASSWORD.findall(text)):
        return True
    settings = re.findall(_SETTING.format("" if is_source else "?"), _DATA.sub("", text))
    is_table = sum(name == "key" for name, _ in settings) > _MOST_ALIKE
    return bool(not is_source and _FORMATS.search(text)) or any(
        _PASSWORD.search(name) or secrets.random_parts(value)
        for name, value in settings
        if secrets.is_named_like_one(name, value) and not (is_table and name == "key")
    )
