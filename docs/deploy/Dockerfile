# Not built or run by the project's tests. Build from the repository's root:
#   docker build -f docs/deploy/Dockerfile -t supervaize .
FROM python:3.11-slim-bookworm

# For `supervaize backup`. Bookworm's client is version 15, as the compose file's server is.
RUN apt-get update \
    && apt-get install -y --no-install-recommends postgresql-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home supervaize \
    && install -d -o supervaize -m 700 /data

RUN --mount=target=/source pip install --no-cache-dir -c /source/constraints.txt /source

USER supervaize
WORKDIR /home/supervaize
ENV SUPERVAIZE_HOME=/data
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["supervaize"]
CMD ["serve", "--host", "0.0.0.0"]
