# BASE is any image with Python 3.12+ as python3, a shell, and the system's certificates.
ARG BASE=python:3.12-slim

FROM ${BASE} AS build
WORKDIR /source
COPY . .
RUN python3 -m venv /opt/playhead \
    && /opt/playhead/bin/pip install --no-cache-dir --disable-pip-version-check --constraint constraints.txt . \
    && /opt/playhead/bin/pip uninstall --yes pip

# Only for transparent mode (--target redirect): sets a pod's rules as root, and exits. BASE must have apt.
FROM ${BASE} AS redirect
RUN apt-get update && apt-get install --yes --no-install-recommends nftables && rm -rf /var/lib/apt/lists/*
ENTRYPOINT ["nft"]

FROM ${BASE}
COPY --from=build /opt/playhead /opt/playhead
# A new named volume takes its owner from the folder that it is mounted on.
RUN echo 'playhead:x:10001:10001::/var/lib/playhead:/sbin/nologin' >> /etc/passwd \
    && echo 'playhead:x:10001:' >> /etc/group \
    && mkdir -p /var/lib/playhead /var/lib/playhead-trust \
    && chown 10001:10001 /var/lib/playhead /var/lib/playhead-trust
# Everything that is written goes to the volume, so the root can be read-only.
ENV PATH=/opt/playhead/bin:$PATH \
    PLAYHEAD_STORE=/var/lib/playhead/store \
    PLAYHEAD_LOG_FORMAT=json \
    TMPDIR=/var/lib/playhead \
    PYTHONUNBUFFERED=1
WORKDIR /var/lib/playhead
VOLUME /var/lib/playhead
# A number, because Kubernetes cannot tell from a name that it is not root.
USER 10001:10001
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["playhead", "health", "--ready"]
ENTRYPOINT ["playhead"]
CMD ["serve"]
