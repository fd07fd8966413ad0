# casel itself, for CI jobs and the workers of `casel batch`. Build it from the repository's root:
#
#   docker build -f docker/casel.Dockerfile -t casel .
#   docker run --rm -e OPENAI_API_KEY casel dask worker tcp://scheduler:8786 --nthreads 1
#
# BASE is a Debian or Ubuntu image with Python 3.11 or later, and your projects' toolchain.
ARG BASE=python:3.12-slim

FROM $BASE AS system
USER root
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
       bubblewrap ca-certificates git make \
    && rm -rf /var/lib/apt/lists/*

FROM system AS build
RUN python3 -c "import ensurepip" || ( apt-get update && apt-get install -y python3-venv )
COPY pyproject.toml README.md LICENSE /source/
COPY cli /source/cli
COPY agents /source/agents
COPY gates /source/gates
COPY harness /source/harness
COPY sandboxes /source/sandboxes
RUN python3 -m venv /opt/casel && /opt/casel/bin/pip install --no-cache-dir "/source[cluster]"

FROM system
COPY --from=build /opt/casel /opt/casel
# Only these two go on PATH, so that `python` stays the projects' own.
RUN ln -s /opt/casel/bin/casel /opt/casel/bin/dask /usr/local/bin/ \
    && useradd --create-home casel
USER casel
WORKDIR /home/casel
ENV LANG=C.UTF-8
ENTRYPOINT []
CMD ["casel", "--help"]
