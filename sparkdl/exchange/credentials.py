"""A fit's secret and certificate, and how the two ends of a connection prove them."""

import datetime
import hmac
import secrets
import socket
import ssl
import tempfile
from dataclasses import dataclass, field

from sparkdl.exchange.connection import Connection
from sparkdl.exchange.errors import Refused

GREETING = b"sparkdl\x02"  # the last byte is the protocol's version
_SIZE = 32  # of the secret, a nonce and a proof


@dataclass(frozen=True)
class Credentials:
    secret: bytes = field(repr=False)
    certificate: bytes = field(default=b"", repr=False)  # PEM; empty without TLS
    key: bytes = field(default=b"", repr=False)  # PEM, encrypted with the secret

    @classmethod
    def make(cls, tls: bool) -> "Credentials":
        secret = secrets.token_hex(_SIZE).encode()
        return cls(secret, *_certify(secret)) if tls else cls(secret)

    def server_context(self) -> ssl.SSLContext | None:
        if not self.certificate:
            return None
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.num_tickets = 0
        # The ssl module loads only from paths. These files have no name, so none is left behind.
        with tempfile.TemporaryFile() as certificate, tempfile.TemporaryFile() as key:
            for file, text in ((certificate, self.certificate), (key, self.key)):
                file.write(text)
                file.seek(0)
            paths = f"/dev/fd/{certificate.fileno()}", f"/dev/fd/{key.fileno()}"
            context.load_cert_chain(*paths, password=self.secret)
        return context

    def client_context(self) -> ssl.SSLContext | None:
        if not self.certificate:
            return None
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False  # only the fit's certificate is trusted, on any host
        context.load_verify_locations(cadata=self.certificate.decode())
        return context

    def challenge(self, connection: Connection) -> bytes:
        """The listener's half. Returns its own proof, to be sent when it takes the caller in."""
        mine = secrets.token_bytes(_SIZE)
        connection.send(GREETING + mine)
        theirs, proof = connection.read(_SIZE), connection.read(_SIZE)
        if not hmac.compare_digest(proof, self._proof(b"caller", mine + theirs)):
            connection.send(bytes(_SIZE))
            raise Refused("it does not hold this fit's secret")
        return self._proof(b"listener", mine + theirs)

    def respond(self, connection: Connection) -> None:
        """The caller's half."""
        if connection.read(len(GREETING)) != GREETING:
            raise Refused("it is not sparkdl, or is another version")
        theirs, mine = bytes(connection.read(_SIZE)), secrets.token_bytes(_SIZE)
        connection.send(mine + self._proof(b"caller", theirs + mine))
        if not hmac.compare_digest(connection.read(_SIZE), self._proof(b"listener", theirs + mine)):
            raise Refused("it holds another fit's secret")

    def _proof(self, role: bytes, nonces: bytes) -> bytes:
        return hmac.digest(self.secret, role + nonces, "sha256")


def secure(sock: socket.socket, context: ssl.SSLContext | None) -> socket.socket:
    """Prepare a new socket. TLS shakes hands within the first read or write, and its deadline."""
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if context is None:
        return sock
    server_side = context.protocol == ssl.PROTOCOL_TLS_SERVER
    return context.wrap_socket(sock, server_side=server_side, do_handshake_on_connect=False)


def _certify(password: bytes) -> tuple[bytes, bytes]:
    """A self-signed certificate and its key."""
    # Imported here, since only a driver with TLS needs them and they are slow to load.
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "sparkdl")])
    now = datetime.datetime.now(datetime.timezone.utc)
    margin = datetime.timedelta(days=3650)  # neither a long fit nor a wrong clock should matter
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), now - margin, now + margin
    )
    pem = serialization.Encoding.PEM
    encryption = serialization.BestAvailableEncryption(password)
    return (
        builder.sign(key, hashes.SHA256()).public_bytes(pem),
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, encryption),
    )
