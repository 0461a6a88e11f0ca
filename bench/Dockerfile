# A stack's packages, installed the usual way: stages that cells share, and Horovod's own build. cases.py gives the arguments.
ARG DEVICE=cpu

FROM scratch AS base
COPY debian/ /
COPY micromamba /usr/local/bin/
COPY certificates.pem /etc/ssl/certs/ca-certificates.crt
ENV PATH=/env/bin:/usr/local/bin:/usr/bin:/bin PIP_NO_CACHE_DIR=1 MAMBA_ROOT_PREFIX=/tmp/packages CONDA_CHANNELS=conda-forge
ENV SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
ENV PIP_CERT=$SSL_CERT_FILE CURL_CA_BUNDLE=$SSL_CERT_FILE

FROM base AS runtime
ARG CONDA
RUN micromamba create -qy -p /env pip $CONDA && rm -r /tmp/packages
ARG WHEELS
RUN pip install --quiet $WHEELS cloudpickle packaging psutil pyyaml

FROM base AS cpu-tools
ARG COMPILER
RUN micromamba create -qy -p /tools/compiler make $COMPILER

FROM cpu-tools AS cuda-tools
ARG NVCC HEADERS
RUN micromamba create -qy -p /tools/cuda cuda-version=$NVCC cuda-nvcc-tools cuda-nvcc-impl cuda-cudart-dev cuda-cudart-static cuda-driver-dev cuda-nvml-dev && \
    if [ -n "$HEADERS" ]; then micromamba install -qy --no-deps -p /tools/cuda $HEADERS; fi
RUN cd /tools/cuda && rm -rf include lib64 && ln -s targets/x86_64-linux/include include && ln -s targets/x86_64-linux/lib lib64 && \
    mkdir /tools/stubs && for name in libcuda.so libnvidia-ml.so; do ln -s /tools/cuda/lib64/stubs/$name /tools/stubs/$name.1; done

FROM $DEVICE-tools AS tools

FROM runtime AS horovod
ARG BUILD_ENV EDIT
RUN --mount=from=tools,source=/tools,target=/tools \
    export PATH=$PATH:/tools/compiler/bin:/tools/cuda/bin CC=$(echo /tools/compiler/bin/x86_64-conda*-gcc | cut -d' ' -f1) && \
    export CXX=${CC%gcc}g++ && export OMPI_CC=$CC OMPI_CXX=$CXX MPICH_CC=$CC MPICH_CXX=$CXX CUDAHOSTCXX=$CXX LDFLAGS=-Wl,--allow-shlib-undefined MAKEFLAGS=-j$(nproc) && \
    export HOROVOD_WITH_MPI=1 HOROVOD_WITHOUT_TENSORFLOW=1 HOROVOD_WITHOUT_NVTX=1 $BUILD_ENV && \
    cd /tmp && pip download --quiet --no-build-isolation --no-deps horovod==0.28.1 && tar xf horovod-0.28.1.tar.gz && cd horovod-0.28.1 && \
    eval "$EDIT" && pip wheel --quiet --no-build-isolation --no-deps --wheel-dir /built .

FROM runtime
ARG KEEP
RUN --mount=from=horovod,source=/built,target=/built --mount=from=tools,source=/tools,target=/tools \
    pip install --quiet --no-deps /built/*.whl && if [ -n "$KEEP" ]; then cp -a /tools/compiler /compiler; fi
ARG PACKAGES
RUN if [ -n "$PACKAGES" ]; then pip install --quiet $PACKAGES; fi
COPY --from=app / /app/
