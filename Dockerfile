# The context is a directory of static binaries: `make images` builds both.

FROM scratch AS base
ENV PATH=/
# Numeric, so that the kubelet can check runAsNonRoot. Any other user works too.
USER 65532:65532

FROM base AS zabra
COPY zabra /zabra
# Through `kubectl exec` a person reads the output, though it goes into a pipe.
ENV ZABRA_TEXT=true
EXPOSE 2181 2281 2888 8080
ENTRYPOINT ["/zabra"]
CMD ["serve"]

FROM base AS zabra-operator
COPY zabra-operator /zabra-operator
ENTRYPOINT ["/zabra-operator"]

# For the tests on kind only.
FROM base AS zabra-witness
COPY zabra-witness /zabra-witness
ENTRYPOINT ["/zabra-witness"]
