# A team on one machine: Postgres, the server and two workers. See docs/team.md.
# This file was only validated with `docker compose config`. It has never been started.
name: rebut

x-rebut: &rebut
  build:
    context: ../..
    dockerfile: examples/team/Dockerfile
  restart: unless-stopped
  init: true
  depends_on:
    postgres:
      condition: service_healthy

x-database: &database
  REBUT_DATABASE: postgresql://rebut:${POSTGRES_PASSWORD:?Set it to letters and digits}@postgres/rebut

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: rebut
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, rebut]
      interval: 2s
      retries: 30

  server:
    <<: *rebut
    command: [serve, --host, 0.0.0.0]
    environment: *database
    # For this machine alone. Put TLS in front of it.
    ports:
      - 127.0.0.1:8420:8420

  worker:
    <<: *rebut
    command: [worker]
    environment:
      <<: *database
      ANTHROPIC_API_KEY:
      OPENAI_API_KEY:
      GEMINI_API_KEY:
    deploy:
      replicas: 2
    # As long as a turn may take.
    stop_grace_period: 15m
    # The sandbox makes namespaces and mounts, which a container's usual profile forbids.
    security_opt:
      - seccomp=unconfined
      - apparmor=unconfined
      - systempaths=unconfined
    # The sandbox's overlays cannot lie on the container's own overlay.
    volumes:
      - /tmp
      - cache:/home/rebut/.cache

volumes:
  database:
  cache:
