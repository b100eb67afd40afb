# Not built or run by the project's tests. Build from the repository's root:
#   docker build -f docs/deploy/Dockerfile -t supervaize .
FROM python:3.11-slim-bookworm

# `supervaize backup` needs the client of the server's major version, and picks that one. Debian has
# only 15, so its script adds PostgreSQL's own packages.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates postgresql-common \
    && /usr/share/postgresql-common/pgdg/apt.*.sh -y \
    && apt-get install -y --no-install-recommends \
        postgresql-client-15 postgresql-client-16 postgresql-client-17 postgresql-client-18 \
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
