"""Logins of users other than ADMIN."""

import base64
import hashlib
import json
import time
import urllib.error
import urllib.request

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from snowflake.connector.errors import Error

WHO = "SELECT CURRENT_USER(), CURRENT_ROLE()"


def der(key):
    return key.private_bytes(
        serialization.Encoding.DER,
        serialization.PrivateFormat.PKCS8,
        serialization.NoEncryption(),
    )


@pytest.fixture
def ada(enforced, rows, key_pair):
    rows("CREATE OR REPLACE ROLE analyst")
    rows(
        "CREATE OR REPLACE USER ada PASSWORD = 'a first one' DEFAULT_ROLE = analyst"
        f" RSA_PUBLIC_KEY = '{key_pair.public}'"
    )
    rows("GRANT ROLE analyst TO USER ada")


def test_a_password_a_key_pair_and_a_token(ada, connect, rows, key_pair):
    token = rows("ALTER USER ada ADD PROGRAMMATIC ACCESS TOKEN laptop")[0][1]
    for credential in [
        {"password": "a first one"},
        {
            "password": None,
            "authenticator": "SNOWFLAKE_JWT",
            "private_key": der(key_pair.private),
        },
        {
            "password": None,
            "authenticator": "PROGRAMMATIC_ACCESS_TOKEN",
            "token": token,
        },
        {"password": token},
    ]:
        cursor = connect(user="ada", **credential).cursor()
        assert cursor.execute(WHO).fetchall() == [("ADA", "ANALYST")]
        with pytest.raises(Error, match="CREATE DATABASE granted on ACCOUNT"):
            cursor.execute("CREATE DATABASE mine")


def test_what_is_refused(ada, connect):
    other = rsa.generate_private_key(65537, 2048)
    with pytest.raises(Error, match="JWT token is invalid"):
        connect(
            user="ada",
            password=None,
            authenticator="SNOWFLAKE_JWT",
            private_key=der(other),
        )
    with pytest.raises(Error, match="not granted to this user"):
        connect(user="ada", password="a first one", role="sysadmin")


def test_signed_tokens_at_the_sql_api(ada, key_pair, rows):
    def encoded(part):
        return base64.urlsafe_b64encode(part).rstrip(b"=")

    digest = hashlib.sha256(base64.b64decode(key_pair.public)).digest()
    fingerprint = "SHA256:" + base64.b64encode(digest).decode()
    assert ("RSA_PUBLIC_KEY_FP", fingerprint) in [
        row[:2] for row in rows("DESCRIBE USER ada")
    ]
    now = int(time.time())

    def status(key=key_pair.private, algorithm="RS256", **changes):
        claims = {"sub": "LOCAL.ADA", "iss": f"LOCAL.ADA.{fingerprint}"}
        claims |= {"iat": now - 600, "exp": now + 600} | changes
        parts = [{"alg": algorithm, "typ": "JWT"}, claims]
        text = b".".join(encoded(json.dumps(part).encode()) for part in parts)
        signature = key.sign(text, padding.PKCS1v15(), hashes.SHA256())
        request = urllib.request.Request(
            "http://127.0.0.1:8085/api/v2/statements",
            json.dumps({"statement": WHO}).encode(),
            {"Authorization": b"Bearer " + text + b"." + encoded(signature)},
        )
        try:
            return urllib.request.urlopen(request).status
        except urllib.error.HTTPError as error:
            return error.code

    assert status() == 200
    assert status(iat=now * 1000, exp=(now + 60) * 1000) == 200
    assert status(key=rsa.generate_private_key(65537, 2048)) == 401
    assert status(algorithm="HS256") == 401
    assert status(exp=now - 1) == 401
    assert status(iat=now - 4000) == 401
    assert status(sub="LOCAL.ADMIN", iss=f"LOCAL.ADMIN.{fingerprint}") == 401
