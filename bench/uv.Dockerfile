# A project that compiles nothing, installed by uv with a cache mount. cases.py gives the arguments.
FROM scratch
COPY debian/ /
COPY micromamba uv /usr/local/bin/
COPY certificates.pem /etc/ssl/certs/ca-certificates.crt
ENV PATH=/env/bin:/usr/local/bin:/usr/bin:/bin MAMBA_ROOT_PREFIX=/tmp/packages CONDA_CHANNELS=conda-forge
ENV SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
ENV CURL_CA_BUNDLE=$SSL_CERT_FILE UV_PYTHON=/env/bin/python UV_LINK_MODE=copy

ARG CONDA
RUN micromamba create -qy -p /env $CONDA && rm -r /tmp/packages
ARG WHEELS
RUN --mount=type=cache,target=/root/.cache/uv uv pip install --quiet --compile-bytecode $WHEELS
# A line of its own is the fastest way to add a package. Editing the line above would install everything again.
ARG PACKAGES
RUN --mount=type=cache,target=/root/.cache/uv if [ -n "$PACKAGES" ]; then uv pip install --quiet $PACKAGES; fi
COPY --from=app / /app/
