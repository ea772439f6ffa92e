"""An https proxy on loopback, in front of a local server. Its certificate is in proxy.pem."""

import datetime
import re
import select
import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from socketserver import BaseRequestHandler, ThreadingTCPServer

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

REQUEST_LINE = re.compile(rb"^((?:GET|POST) \S+ HTTP/1.1\r\n)")


@contextmanager
def https_proxy(port, folder):
    tls = _self_signed(folder / "proxy.pem")

    class Forward(BaseRequestHandler):
        def handle(self):
            with (
                suppress(OSError),
                tls.wrap_socket(self.request, server_side=True) as browser,
                socket.create_connection(("127.0.0.1", port)) as relay,
            ):
                while ready := select.select([browser, relay], [], [], 60)[0]:
                    if not (data := ready[0].recv(65_536)):
                        break
                    if ready[0] is browser:
                        relay.sendall(REQUEST_LINE.sub(rb"\1x-forwarded-proto: https\r\n", data))
                    else:
                        browser.sendall(data)

    with ThreadingTCPServer(("127.0.0.1", 0), Forward) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        yield f"https://127.0.0.1:{proxy.server_address[1]}"
        proxy.shutdown()


def _self_signed(path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name.from_rfc4514_string("CN=127.0.0.1")
    until, pem = now + datetime.timedelta(days=1), serialization.Encoding.PEM
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now, until)
    names = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    builder = builder.add_extension(names, critical=False)
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem) + secret)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(path)
    return tls
