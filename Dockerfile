FROM python:3.12.12-slim-bookworm AS build
COPY . /source
# The first start of Python finishes installing one dependency, so it happens here, as root.
RUN python -m venv /opt/goldspan \
    && /opt/goldspan/bin/pip install --no-cache-dir "/source[bedrock,collector,vertex]" \
    && /opt/goldspan/bin/goldspan --help

FROM python:3.12.12-slim-bookworm
COPY --from=build /opt/goldspan /opt/goldspan
RUN useradd --uid 10001 --create-home goldspan
ENV PATH=/opt/goldspan/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
WORKDIR /home/goldspan
EXPOSE 4317 4318
# It needs GOLDSPAN_CLICKHOUSE and GOLDSPAN_API_KEY.
ENTRYPOINT ["goldspan"]
CMD ["serve", "--host", "0.0.0.0"]
