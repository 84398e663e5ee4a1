"""Which of a project's files no model may see. Judged by name, since content cannot be trusted to tell."""

import re
from collections.abc import Callable
from pathlib import Path

from rebut.git.credentials import credentials
from rebut.git.filters import encrypted

_SECRET_FILE = re.compile(
    r"""
      \.env(rc)? | \.env[._-].+ | .+\.env | \.dev\.vars
    | .+\.(pem|key|p8|p12|pfx|jks|keystore|ppk|kdbx|keytab|ovpn)
    | .+\.(tfvars(\.json)?|tfstate(\.backup)?)
    | id_(rsa|dsa|ecdsa|ed25519)([_-][^.]*)?
    | [._]netrc | \.(npmrc|pypirc|pgpass|htpasswd|git-credentials|vault-token|s3cfg|boto|dockercfg)
    | \.?(credentials|secrets?)(\.[\w-]+)?\.(json|ya?ml|toml|ini|txt) | \.credentials | \.secrets?
    | (service[_-]?account|client_secret).*\.json | oauth_creds\.json | \.claude\.json | kubeconfig
    """,
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_TEMPLATE = re.compile(r"[._-](example|sample|template|dist)(\.|$)|^(example|sample)\.env$", re.IGNORECASE)
_CREDENTIAL_PLACE = re.compile(
    r"""(^|/)(
      \.(ssh|aws|azure|gnupg|kube|secrets|password-store)
    | \.config/(gcloud|gh) | \.docker/config\.json | \.codex/auth\.json | \.(cargo|gem)/credentials
    )(/|$)""",
    re.IGNORECASE | re.VERBOSE,
)
_PRIVATE_FOLDER = re.compile(r"(^|/)\.(git|rebut)(/|$)", re.IGNORECASE)


def is_secret(path: str) -> bool:
    """Whether a project-relative path is a usual secret file, or lies in a credential folder."""
    name = path.rpartition("/")[2]
    return bool(_SECRET_FILE.fullmatch(name) and not _TEMPLATE.search(name)) or holds_credentials(path)


def holds_credentials(path: str) -> bool:
    """Whether everything at or below a path is secret, whatever its name."""
    return "." in path and bool(_CREDENTIAL_PLACE.search(path))


def is_hidden(path: str) -> bool:
    """Whether a path is secret, or inside `.rebut` or `.git`."""
    return is_secret(path) or bool(_PRIVATE_FOLDER.search(path))


def hidden_in(root: Path) -> Callable[[str], bool]:
    """`is_hidden` for one project, which may hold encrypted files, or be a home folder with credentials."""
    inside = tuple(f"{path.relative_to(root)}/" for path in credentials() if root in path.parents)
    decrypted = encrypted(root)
    return lambda path: is_hidden(path) or path in decrypted or f"{path}/".startswith(inside)
