"""What an agency's own set-up needs: its certificate authority, and a report that is safe to send."""

import os
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from egarsa.io.last_error import anonymous
from tests.support.desktop import program
from tests.support.site import egarsa


class Empty(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"features": []}')


def test_an_authority_in_the_systems_store_is_trusted_and_no_other(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "authority.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=agency -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [program("openssl"), *request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with HTTPServer(("127.0.0.1", 0), Empty) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        variables = os.environ | {"EGARSA_PANORAMAX_URL": f"https://127.0.0.1:{server.server_port}"}
        # On Linux, this variable names the system's store. By itself, requests would ignore it.
        said = [
            egarsa("doctor", "--imagery", "panoramax", env=variables | store).stdout
            for store in ({}, {"SSL_CERT_FILE": str(certificate)})
        ]
        server.shutdown()
    assert "certificate was not accepted" in said[0] and "panoramax answers" in said[1]


def test_the_doctors_report_has_the_last_error_and_no_key_or_folder(tmp_path):
    variables = os.environ | {"EGARSA_CACHE": str(tmp_path), "EGARSA_SERVER_KEY": "hunter22"}
    assert egarsa("plan", tmp_path / "Rahim Uddin" / "hunter22.shp", env=variables).returncode == 2
    assert egarsa("doctor", "--report", tmp_path / "report.txt", env=variables).returncode == 0
    report = (tmp_path / "report.txt").read_text("utf-8")
    assert "…/[hidden].shp does not exist" in report and "Rahim" not in report and "GB of RAM" in report


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("'/data/Cox's Bazar/Rahim/r.jsonl' is missing", "'…/r.jsonl' is missing"),
        ("//server/share/Rahim/a.shp", "…/a.shp"),
        (r"\\server\share\Rahim\a.shp", "…/a.shp"),
        ("file:///C:/Users/Rahim/a.shp", "…/a.shp"),
        ("PG:dbname=roads password='two words' port=1", "PG:dbname=roads password=[hidden] port=1"),
        ('MSSQL:server=a;PWD=abc password = "x y"', "MSSQL:server=a;PWD=[hidden] password = [hidden]"),
        ("PG:password=ab;c&d user=u", "PG:password=[hidden] user=u"),
        ("'/srv/a/r.gpkg' has 'km/h' and PWD='yes'", "'…/r.gpkg' has 'km/h' and PWD='yes'"),
        ("GPKG:/vsizip//data/Engineers' Office/a.gpkg", "GPKG:…/a.gpkg"),
        ("smb://server/share/Rahim/a.shp", "…/a.shp"),
        ("'sftp://rahim@host/data/a.shp' is missing", "'…/a.shp' is missing"),
        ("OCI:scott/tiger@orcl:ROADS", "OCI:scott/[hidden]@orcl:ROADS"),
        ("SMB://nas/Rahim/a.shp", "…/a.shp"),
        ("OCI:scott/ti@ger@orcl", "OCI:scott/[hidden]@orcl"),
        ("MSSQL:server=a;pwd=two words;uid=u", "MSSQL:server=a;pwd=[hidden];uid=u"),
        ("ODBC:gis/s3cret@dsn", "ODBC:gis/[hidden]@dsn"),
        ("https://example.org/v1/models", "https://example.org/v1/models"),
    ],
)
def test_a_kept_error_loses_every_kind_of_folder_and_a_databases_password(text, kept):
    assert anonymous(text) == kept
