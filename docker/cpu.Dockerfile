# docker build -f docker/cpu.Dockerfile -t facejury:cpu .
FROM python:3.14-slim-bookworm

# Installing the worker environment now keeps the running container offline, and its file system read-only.
ENV FACEJURY_WORKER_CACHE=/opt/facejury-workers
RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir --constraint /source/docker/constraints.txt "/source[server]" \
    && UV_CONSTRAINT=/source/docker/constraints.txt UV_NO_CACHE=1 facejury serve --prepare \
    && useradd --uid 10001 --create-home facejury
COPY --chmod=755 docker/serve.sh /usr/local/bin/

USER 10001
EXPOSE 8001 8002
HEALTHCHECK --interval=10s --timeout=10s --start-period=60s \
    CMD ["python3", "-c", "import urllib.request as u; u.build_opener(u.ProxyHandler({})).open('http://127.0.0.1:8002/health')"]
ENTRYPOINT ["/usr/local/bin/serve.sh"]
