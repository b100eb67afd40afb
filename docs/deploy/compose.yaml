# The project's tests check this file, and do not run it. Put your settings in .env, beside it, with
# at least POSTGRES_PASSWORD, SUPERVAIZE_SECRET_KEY and SUPERVAIZE_BASE_URL. Then:
#   docker compose up -d
#   docker compose run --rm web workspace create acme
x-supervaize: &supervaize
  build:
    context: ../..
    dockerfile: docs/deploy/Dockerfile
  init: true
  restart: unless-stopped
  env_file: .env
  environment:
    DATABASE_URL: ${DATABASE_URL:-postgresql://supervaize:${POSTGRES_PASSWORD}@database/supervaize}
    SUPERVAIZE_SECRET_KEY: ${SUPERVAIZE_SECRET_KEY:?use 50 or more random characters}
    SUPERVAIZE_BASE_URL: ${SUPERVAIZE_BASE_URL:?the public address}
    # The port is published on loopback alone, so only a proxy on this host can reach it.
    FORWARDED_ALLOW_IPS: ${FORWARDED_ALLOW_IPS:-172.16.0.0/12,192.168.0.0/16}
  depends_on:
    migrate:
      condition: service_completed_successfully

services:
  database:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: supervaize
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?use letters and digits}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, supervaize]
      interval: 2s
      retries: 30

  migrate:
    <<: *supervaize
    command: [migrate]
    restart: "no"
    depends_on:
      database:
        condition: service_healthy

  web:
    <<: *supervaize
    command: [serve, --host, 0.0.0.0, --no-workers, --web-processes, "2"]
    ports:
      - 127.0.0.1:8000:8000

  workers:
    <<: *supervaize
    command: [work]
    # Ten seconds more than the drain, so that no payment is cut off.
    stop_grace_period: ${SUPERVAIZE_DRAIN_SECONDS:-60}s10s

volumes:
  database:
