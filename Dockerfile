# The same files and settings as `make image`, for those who build with a container engine.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN make static

FROM scratch
COPY LICENSE /LICENSE
COPY config/nsswitch.conf /etc/nsswitch.conf
COPY --from=build /src/dist/nfd-operator /nfd-operator
USER 65532:65532
ENTRYPOINT ["/nfd-operator"]
