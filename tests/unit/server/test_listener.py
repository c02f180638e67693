from datetime import UTC, datetime, timedelta

import pytest
import trustme

from facejury import Tls
from facejury.server.listener import configure_listener


def test_expiry_time_is_that_of_the_certificate(tmp_path):
    expiry_time, path = datetime.now(UTC) + timedelta(days=1), tmp_path / "server.pem"
    trustme.CA().issue_cert("127.0.0.1", not_after=expiry_time).private_key_and_cert_chain_pem.write_to_path(path)
    listener = configure_listener(tmp_path, tls=Tls(cert=path, key=path))
    assert listener.expiry_time.timestamp() == pytest.approx(expiry_time.timestamp(), abs=1)
