"""Recognise a file of keys or credentials, by its name or by what it holds."""

import re
from pathlib import Path

from gpu_validate_suites.agent import secrets

_NAMES = (
    r"id_(rsa|dsa|ecdsa|ed25519).*|_?netrc|htpasswd|kubeconfig.*|env\.(local|dev|prod|stag).*",
    r".*\.(env|key|pem|p8|p12|pfx|ppk|jks|keystore|keytab|kdbx|gpg|ovpn|kubeconfig|tfvars|tfstate)(\.\w+)?",
    r"(.*[._-])?(secrets?|credentials?|creds|passwords?|service[_-]?account)([._-].*)?",
    r"(.*[._-])?((api|access|private)[_-]?(key|token)s?([._-].*)?|token(\.txt)?)",
)
_FORMATS = re.compile(
    r'PuTTY-User-Key-File|"private_key"|"terraform_version"|client-key-data:|"auths"\s*:'
    r"|^machine \S+\s+login ",
    re.MULTILINE,
)
# NAME=value or name: value, but for a placeholder such as ${TOKEN}. In Python only a string is a value.
_SETTING = r"""(?<![\w.-])([\w.-]+)["']? *[:=] *["']{}([^\s"',$<{{%][^\s"',]{{5,}})"""
_PASSWORD = re.compile(r"(?i)passw|secret")
_BYTES_READ = 1 << 16


def looks_like_one(path: Path) -> bool:
    """Python source goes by its content alone, since `secrets_helper.py` is no secret. Raises OSError."""
    is_source = path.suffix == ".py"
    if not is_source and re.fullmatch("|".join(_NAMES), path.name, re.IGNORECASE):
        return True
    if path.is_dir():
        return False
    with path.open("rb") as file:
        text = file.read(_BYTES_READ).decode(errors="replace")
    if secrets.PRIVATE_KEY.search(text) or secrets.ISSUED_TOKEN.search(text):
        return True
    if any(not password.startswith(("$", "{", "<", "%")) for password in secrets.URL_PASSWORD.findall(text)):
        return True
    settings = re.findall(_SETTING.format("" if is_source else "?"), text)
    return bool(not is_source and _FORMATS.search(text)) or any(
        _PASSWORD.search(name) or secrets.random_parts(value)
        for name, value in settings
        if secrets.SECRET_NAME.search(name) and not secrets.is_path(value)
    )
