"""Playhead's private certificate authority. Only processes that are told to trust it do; the system never does."""

import os
import tempfile
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from playhead_proxy.errors import PlayheadError

_KEY_FILE = "ca/key.pem"
_LIFETIME = timedelta(days=3650)


@dataclass(frozen=True, slots=True)
class Authority:
    key_file: Path
    """It holds the key and the certificate, so that the two can never disagree."""
    certificate: bytes

    @classmethod
    def existing(cls, store: Path) -> "Authority | None":
        """Returns None if the store has none that we may read, as when it is a read-only copy."""
        return cls.open(store) if os.access(store / _KEY_FILE, os.R_OK) else None

    @classmethod
    def open(cls, store: Path) -> "Authority":
        """Returns the authority of this store, which is made on first use."""
        key_file = store.absolute() / _KEY_FILE
        try:
            if not key_file.exists():
                _create(key_file)
            pem = key_file.read_bytes()
            serialization.load_pem_private_key(pem, None)
            certificate = x509.load_pem_x509_certificate(pem)
        except OSError as error:
            raise PlayheadError(f"cannot keep a certificate authority in {key_file.parent}: {error.strerror}") from None
        except (ValueError, TypeError):
            raise PlayheadError(f"{key_file} is damaged. Delete it, and Playhead will make a new one.") from None
        if certificate.not_valid_after_utc < datetime.now(UTC):
            raise PlayheadError(f"{key_file} has expired. Delete it, and Playhead will make a new one.")
        return cls(key_file, certificate.public_bytes(serialization.Encoding.PEM))


def _create(key_file: Path) -> None:
    key_file.parent.parent.mkdir(0o700, parents=True, exist_ok=True)
    key_file.parent.mkdir(0o700, exist_ok=True)
    (key_file.parent / ".gitignore").write_text("*\n")
    with tempfile.NamedTemporaryFile(dir=key_file.parent) as draft:  # Its mode is 0600.
        draft.write(_generate())
        draft.flush()
        os.fsync(draft.fileno())
        try:
            os.link(draft.name, key_file)  # Of several processes that start at once, the first wins.
        except FileExistsError:
            pass
        except OSError:  # The file system has no hard links.
            with open(key_file, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(Path(draft.name).read_bytes())


def _generate() -> bytes:
    key = ec.generate_private_key(ec.SECP256R1())
    serial = x509.random_serial_number()
    # Clients look an issuer up by name, so two stores' authorities must not share one.
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"Playhead private CA {serial:x}"[:32])])
    usage = x509.KeyUsage(False, False, False, False, False, True, True, False, False)  # Signs certificates and CRLs.
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), serial, now - timedelta(days=2), now + _LIFETIME)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return private + certificate.public_bytes(pem)
