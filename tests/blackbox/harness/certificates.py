"""A private certificate authority."""

import datetime
import ipaddress
import ssl
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID


@dataclass
class Certificate:
    """Paths of PEM files."""

    cert: str
    key: str

    @property
    def config(self):
        """As a listener's `tls` takes it."""
        return {"cert": self.cert, "key": self.key}

    def server_context(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.cert, self.key)
        return context


class Authority:
    """Keeps its files in `directory`. `ca` is the path of its own certificate."""

    def __init__(self, directory):
        self._directory = Path(directory)
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = f"Test CA {x509.random_serial_number():x}"
        self.ca = self._sign(self._name, self._key, x509.BasicConstraints(ca=True, path_length=0), 30).cert

    def issue(self, *names, days=30):
        """For a server or a client with these host names and addresses. Negative `days`: expired."""
        names = names or ("localhost", "127.0.0.1", "::1")
        alternatives = x509.SubjectAlternativeName([_general_name(name) for name in names])
        return self._sign(names[0], ec.generate_private_key(ec.SECP256R1()), alternatives, days)

    def client_context(self):
        return ssl.create_default_context(cafile=self.ca)

    def _sign(self, name, key, extension, days):
        now = datetime.datetime.utcnow()
        certificate = x509.CertificateBuilder(
            issuer_name=_subject(self._name), subject_name=_subject(name), public_key=key.public_key(),
            serial_number=x509.random_serial_number(), not_valid_before=now - datetime.timedelta(days=365),
            not_valid_after=now + datetime.timedelta(days=days),
        ).add_extension(extension, critical=False).sign(self._key, hashes.SHA256())
        stem = self._directory / f"{certificate.serial_number:x}"
        pem = serialization.Encoding.PEM
        stem.with_suffix(".crt").write_bytes(certificate.public_bytes(pem))
        stem.with_suffix(".key").write_bytes(
            key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
        return Certificate(f"{stem}.crt", f"{stem}.key")


def _subject(name):
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _general_name(name):
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)
