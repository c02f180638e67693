"""Transports carry a client's requests: over gRPC (`grpc`), or in process (`facejury.inference.transport`)."""

from facejury.transports.base import Request, Transport

__all__ = ["Request", "Transport"]
