# docker build -f docker/gpu.Dockerfile -t facejury:gpu .

# 26.05 is the oldest container that can run the ensemble.
ARG TRITON_VERSION=26.12

FROM python:3.14-slim-bookworm AS models
WORKDIR /source
COPY . .
# hadolint ignore=DL3013
RUN pip install --no-cache-dir --constraint docker/constraints.txt ".[compile]" \
    && python builders/build_all.py --target tensorrt --no-engines --output /models \
    && chmod -R a+rX /models

FROM nvcr.io/nvidia/tritonserver:${TRITON_VERSION}-py3 AS runtime
# The container's PYTHONPATH would put DALI's packages ahead of facejury's.
ENV PYTHONPATH="" \
    PIP_CONSTRAINT=/opt/facejury/constraints.txt \
    FACEJURY_ENGINE_CACHE=/var/cache/facejury
# The Python backend is built against the container's Python and NumPy, and the bindings against its TensorRT.
# The last commands fail the build if the container lacks anything that the ensemble needs.
RUN --mount=type=bind,target=/source \
    python3 -m venv --without-pip /opt/facejury \
    && grep -v '^numpy==' /source/docker/constraints.txt > "$PIP_CONSTRAINT" \
    && python3 -c 'import numpy; print(f"numpy=={numpy.__version__}")' >> "$PIP_CONSTRAINT" \
    && python3 -m pip --python /opt/facejury/bin/python install --no-cache-dir \
        "/source[local]" "tensorrt-cu13-bindings==${TRT_VERSION%%[-+]*}" \
    && /opt/facejury/bin/python -c 'import tensorrt_bindings' \
    && ls /opt/tritonserver/backends/fil /opt/tritonserver/backends/python /opt/tritonserver/backends/tensorrt \
    && useradd --uid 10001 --create-home facejury \
    && install -d -o 10001 /var/cache/facejury
COPY --chmod=755 docker/cuda-compat.sh docker/serve.sh /usr/local/bin/

# For `make acceptance-gpu`: the same runtime, with the compiler and the load generator.
FROM runtime AS acceptance
COPY . /source
RUN python3 -m pip --python /opt/facejury/bin/python install --no-cache-dir "/source[compile,load]" \
    && chmod -R a+rX /source
ENV PATH=/opt/facejury/bin:$PATH \
    HOME=/tmp \
    FACEJURY_ENGINE_CACHE=/tmp/engines
USER 10001
ENTRYPOINT ["/opt/nvidia/nvidia_entrypoint.sh", "/usr/local/bin/cuda-compat.sh", "python", "/source/benchmarks/acceptance_gpu.py"]

FROM runtime AS server
COPY --from=models /models /models
ENV PATH=/opt/facejury/bin:$PATH
USER 10001
VOLUME /var/cache/facejury
EXPOSE 8001 8002
HEALTHCHECK --interval=10s --timeout=10s --start-period=30m \
    CMD ["python3", "-c", "import urllib.request as u; u.build_opener(u.ProxyHandler({})).open('http://127.0.0.1:8002/health')"]
ENTRYPOINT ["/opt/nvidia/nvidia_entrypoint.sh", "/usr/local/bin/cuda-compat.sh", "/usr/local/bin/serve.sh"]
