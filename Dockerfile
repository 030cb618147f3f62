# One image for every step of the pipeline. PyTorch's wheels bring the CUDA libraries and the node brings
# the driver, so any glibc base with Python 3.14 will do: --build-arg BASE=...
ARG BASE=python:3.14-slim-trixie
FROM ${BASE}

ENV PATH=/opt/facefit/bin:$PATH \
    HOME=/home/facefit \
    PYTHONUNBUFFERED=1 \
    GIT_PYTHON_REFRESH=quiet \
    MLFLOW_DISABLE_TELEMETRY=true \
    DVC_NO_ANALYTICS=1 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    # Where GKE mounts the driver.
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64

# Dependencies have a layer of their own, so that a code change rebuilds and pushes megabytes.
COPY requirements.txt /src/
RUN useradd --uid 10001 --user-group --create-home facefit \
    && python3 -m venv /opt/facefit \
    && HOME=/root pip install --no-cache-dir --no-deps -r /src/requirements.txt

COPY . /src
RUN HOME=/root pip install --no-cache-dir --no-deps /src && pip check

# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
WORKDIR /home/facefit
CMD ["facefit", "--help"]
