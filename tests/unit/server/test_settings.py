import pytest

from facejury import InvalidInput, Tls
from facejury.server.settings import Settings


@pytest.mark.parametrize("max_queue", [0, 1, 33])
def test_max_queue_outside_its_range_is_rejected(max_queue):
    with pytest.raises(InvalidInput, match=f"from 2 to 32, but is {max_queue}"):
        Settings(max_queue=max_queue)


@pytest.mark.parametrize("max_queue", [2, 32])
def test_max_queue_bounds_are_accepted(max_queue):
    assert Settings(max_queue=max_queue).max_queue == max_queue


@pytest.mark.parametrize("field", ["host", "metrics_host"])
def test_host_must_be_an_ip_address(field):
    with pytest.raises(InvalidInput, match="must be an IP address, but is 'localhost'"):
        Settings(**{field: "localhost"})


def test_non_loopback_host_requires_tls_or_a_trusted_network():
    with pytest.raises(InvalidInput, match="unencrypted"):
        Settings(host="0.0.0.0")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"tls": Tls(cert="cert.pem", key="key.pem")}, "127.0.0.1"),
        ({"trusted_network": True}, "0.0.0.0"),
        ({"trusted_network": True, "metrics_host": "::1"}, "::1"),
    ],
)
def test_metrics_host_defaults_to_host_only_on_a_trusted_network(options, expected):
    assert Settings(host="0.0.0.0", **options).effective_metrics_host == expected
