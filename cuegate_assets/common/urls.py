"""Removing the credentials from URLs in users' files. Both functions run in linear time."""

import re

_USERINFO = re.compile(r"(?<=:[/\\]{2})[^/\\\s]*@|(?<=^//)[^/\s]*@")
_URL_WITH_QUERY = re.compile(r"((?:[A-Za-z][A-Za-z0-9+.-]{0,30}:/|//)[^?#]*)[?#]")
_QUERY = re.compile(r"\?[\w%.-]{1,80}=[^\s?\"'<>]*")
_CREDENTIAL_PARAMETER = re.compile(r"(?:sig|signature|token|key|credential|policy|auth|hmac|secret|password)=", re.I)


def redact_url_credentials_in_text(text: str) -> str:
    """Return `text` without the userinfo of any URL, and without any query string that has a signature or token."""
    if "@" in text:
        text = _USERINFO.sub("", text)
    if "=" in text:
        text = _QUERY.sub(lambda query: "" if _CREDENTIAL_PARAMETER.search(query[0]) else query[0], text)
    return text


def strip_url_credentials(path: str) -> str:
    """Return a video's `path` without credentials. A URL loses its userinfo, query string and fragment."""
    path = redact_url_credentials_in_text(path)
    match = _URL_WITH_QUERY.match(path)
    return match[1] if match else path
