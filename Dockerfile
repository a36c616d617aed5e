FROM rust:1.100-bookworm AS build
WORKDIR /src
COPY . .
# Static, because the image holds nothing else and the agent runs inside other people's images.
ENV RUSTC_WORKSPACE_WRAPPER=/src/tests/images/link-statically
RUN cargo build --locked --release --bin berth --bin berth-agent

FROM scratch
COPY --from=build /src/target/release/berth /berth
COPY --from=build /src/target/release/berth-agent /berth-agent
USER 65532:65532
ENTRYPOINT ["/berth"]
