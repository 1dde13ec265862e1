# `splicepy devcluster` with all that it needs. Build from the root of the checkout:
#   docker build --tag splicepy-devcluster --file docker/Dockerfile .
FROM python:3.11-slim-bookworm AS runtime
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openjdk-17-jre-headless \
    && rm -rf /var/lib/apt/lists/*
ENV PATH=/opt/splicepy/bin:$PATH XDG_CACHE_HOME=/opt/cache

FROM runtime AS build
RUN apt-get update && apt-get install --yes --no-install-recommends build-essential maven
COPY . /source
RUN python -m venv /opt/splicepy && /opt/splicepy/bin/pip install --no-cache-dir '/source[all]'
RUN /opt/splicepy/bin/python -c \
    'from splicepy.server.devcluster.java import fetch_jars; fetch_jars(print)'

FROM runtime
COPY --from=build /opt/splicepy /opt/splicepy
COPY --from=build /opt/cache /opt/cache
VOLUME /data
ENTRYPOINT ["splicepy"]
CMD ["devcluster", "/data"]
