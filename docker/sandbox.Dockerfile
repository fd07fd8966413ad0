# An image for the docker backend: your toolchain's image, with what casel's commands expect.
#
#   docker build -f docker/sandbox.Dockerfile --build-arg BASE=node:22-slim -t casel-sandbox docker
#   casel exec --backend docker --image casel-sandbox -c 'npm test'
#
# BASE and PACKAGES are Debian's or Ubuntu's.
ARG BASE=python:3.12-slim
FROM $BASE

ARG PACKAGES="bash ca-certificates git make"
USER root
# A base that has them all already needs no network.
RUN dpkg -s $PACKAGES > /dev/null 2>&1 || ( \
      apt-get update \
      && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $PACKAGES \
      && rm -rf /var/lib/apt/lists/* )
# For the proxy and for ports. A base may have a Python that is no package.
RUN command -v python3 > /dev/null || ( \
      apt-get update \
      && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends python3 \
      && rm -rf /var/lib/apt/lists/* )

ENV LANG=C.UTF-8
ENTRYPOINT []
CMD ["bash"]
