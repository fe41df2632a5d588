FROM rust:1.95-slim-trixie AS tools
RUN apt-get update && apt-get install --yes --no-install-recommends openssl python3-venv && rustup component add llvm-tools

# The tuned build of docs/performance.md.
# tests/packaging/check.sh runs this stage's COPY and RUN lines without an engine: keep each on one line, with relative paths.
FROM tools AS build
WORKDIR /build
COPY Cargo.toml Cargo.lock pyproject.toml README.md LICENSE ./
COPY bench ./bench
COPY config ./config
COPY src ./src
RUN python3 -m venv tools && tools/bin/pip install --quiet 'maturin<2'
RUN tools/bin/maturin build --release --pgo --interpreter python3 --compatibility linux --out wheels
RUN tools/bin/pip install --quiet --no-index --target out wheels/*.whl && mkdir out/state

# glibc and CA roots, with no shell and no package manager.
FROM gcr.io/distroless/cc-debian13:nonroot
# For the health check alone.
COPY --from=busybox:1.37-musl /bin/wget /usr/local/bin/wget
COPY --from=build /build/out/bin/loopfuse /usr/local/bin/loopfuse
# A new volume takes the owner of the folder that it covers.
COPY --from=build --chown=65532:65532 /build/out/state /var/lib/loopfuse

ENV LOOPFUSE_LISTEN=0.0.0.0:8484
ENV LOOPFUSE_ADMIN__LISTEN=0.0.0.0:9484
ENV LOOPFUSE_STORE__DIR=/var/lib/loopfuse

# By number, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
VOLUME /var/lib/loopfuse
EXPOSE 8484 9484
# "-Y off" keeps the check away from an egress proxy.
HEALTHCHECK --interval=10s --timeout=3s CMD ["wget", "-q", "-Y", "off", "-O", "/dev/null", "http://127.0.0.1:9484/healthz"]
ENTRYPOINT ["loopfuse"]
CMD ["serve"]
