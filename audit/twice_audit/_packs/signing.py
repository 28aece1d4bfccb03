"""A pack's signature: a JSON Web Signature (RFC 7515), detached, of its manifest's bytes."""

import base64
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Any

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from joserfc import jwk, jws
from joserfc.errors import JoseError

from twice_audit._sources.pack.manifest import FILE_NAME, SIGNATURE
from twice_audit.model.errors import AuditError
from twice_audit.model.packs import Manifest, Signer

# By the key's type, as OpenSSH names it.
_ALGORITHMS: dict[str, tuple[str, type[jwk.OKPKey | jwk.ECKey | jwk.RSAKey]]] = {
    "ssh-ed25519": ("Ed25519", jwk.OKPKey),
    "ecdsa-sha2-nistp256": ("ES256", jwk.ECKey),
    "ecdsa-sha2-nistp384": ("ES384", jwk.ECKey),
    "ecdsa-sha2-nistp521": ("ES512", jwk.ECKey),
    "ssh-rsa": ("RS256", jwk.RSAKey),
}
_MOST_BYTES = 64 * 1024
_LEAST_RSA_BITS = 2048
_MAKE_ONE = "`ssh-keygen -t ed25519 -f audit-key` makes audit-key and audit-key.pub."


def signing_key(path: Path, passphrase: Callable[[], str]) -> Signer:
    """In OpenSSH's format or in PEM. `passphrase` is asked only for a key that has one."""
    text = _read(path)
    load: Callable[[bytes, bytes | None], Any] = serialization.load_pem_private_key
    if b"OPENSSH PRIVATE KEY" in text:
        load = serialization.load_ssh_private_key
    problem = f"{path} is not a private key. {_MAKE_ONE}"
    try:
        try:
            key = load(text, None)
        except TypeError:
            problem = f"The passphrase does not open {path}."
            key = load(text, passphrase().encode())
    except (ValueError, TypeError, UnsupportedAlgorithm) as error:
        raise AuditError(problem) from error
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    private = key.private_bytes(*form, serialization.NoEncryption())
    public = _line(key.public_key(), str(path))

    def sign(folder: Path) -> None:
        algorithm, kind = _ALGORITHMS[public.split()[0]]
        manifest = (folder / FILE_NAME).read_bytes()
        signed = jws.serialize_compact(
            {"alg": algorithm}, manifest, kind.import_key(private), [algorithm]
        )
        (folder / SIGNATURE).write_text(f"{jws.detach_content(signed)}\n", "ascii")

    return Signer(public, fingerprint(public), sign)


def public_key(given: str) -> str:
    """From a file in OpenSSH's format or in PEM, or from OpenSSH's line itself."""
    is_line = given.startswith(tuple(f"{kind} " for kind in _ALGORITHMS))
    text = given.encode(errors="replace") if is_line else _read(Path(given).expanduser())
    name = "That line" if is_line else given
    if b"PRIVATE KEY" in text:
        raise AuditError(f"{name} is a private key. Give its public half, such as the .pub file.")
    load: Callable[[bytes], Any] = serialization.load_ssh_public_key
    if b"-----BEGIN" in text:
        load = serialization.load_pem_public_key
    try:
        return _line(load(text.strip()), name)
    except (ValueError, UnsupportedAlgorithm) as error:
        raise AuditError(f"{name} is not a public key. {_MAKE_ONE}") from error


def fingerprint(public: str) -> str:
    """As `ssh-keygen -l` prints it."""
    digest = sha256(base64.b64decode(public.split()[1])).digest()
    return f"SHA256:{base64.b64encode(digest).decode().rstrip('=')}"


def signed_by(folder: Path, manifest: Manifest) -> str | None:
    """The key that the manifest names, if the signature bears that out."""
    try:
        public = _line(serialization.load_ssh_public_key((manifest.signer or "").encode()), "It")
        algorithm, kind = _ALGORITHMS[public.split()[0]]
        header, _, signature = _read(folder / SIGNATURE).strip().split(b".")
        payload = base64.urlsafe_b64encode((folder / FILE_NAME).read_bytes()).rstrip(b"=")
        registry = jws.JWSRegistry(algorithms=[algorithm])
        # A manifest of many files is longer than any token.
        registry.max_payload_length = len(payload)
        whole = b".".join((header, payload, signature))
        jws.deserialize_compact(whole, kind.import_key(public), registry=registry)
    except (AuditError, JoseError, UnsupportedAlgorithm, ValueError, TypeError):
        return None
    return public


def _line(key: Any, name: str) -> str:
    form = serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
    try:
        line: str = key.public_bytes(*form).decode()
    except ValueError:
        line = ""
    kind = line.partition(" ")[0]
    if kind not in _ALGORITHMS or (kind == "ssh-rsa" and key.key_size < _LEAST_RSA_BITS):
        raise AuditError(
            f"{name} is not an Ed25519 key, an ECDSA key on a NIST curve, or an RSA key of at "
            f"least {_LEAST_RSA_BITS:,} bits. {_MAKE_ONE}"
        )
    return line


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_MOST_BYTES)
    except OSError as error:
        raise AuditError(f"{path} cannot be read: {error.strerror}.") from error
